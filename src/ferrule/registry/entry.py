"""One tool, prompt, resource or resource template."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ferrule.core.call import Call, Finished, Outcome
from ferrule.wire import messages
from ferrule.wire.headers import Mirror
from ferrule.wire.listings import Listing, ToolListing
from ferrule.wire.messages import EntryKind, Json
from ferrule.wire.templates import Template


@dataclass(frozen=True)
class TaskOptions:
    """How a tool runs as a task."""

    # It starts in the request, and becomes a task by raising `Detached`.
    is_manual: bool = False
    # Only clients with the tasks extension may call it.
    is_required: bool = False
    # An interrupted run may begin again.
    may_rerun: bool = True


class Preview(NamedTuple):
    """What a call would change, for the user who is asked to confirm it."""

    # A unified diff. It holds nothing that the caller may not read.
    diff: str
    # It is the same for two previews only if they would make the same change.
    fingerprint: str


class Entry(abc.ABC):
    """Something that a caller can list and use.

    The registry calls `bind`, lets the policy judge the arguments, and then calls `run`.
    Either method may raise `ToolError` or `ProtocolError`.
    """

    kind: EntryKind
    # Its name, URI or URI template, without the provider's prefix.
    name: str
    listing: Listing
    # If the name is taken, this entry is left out with a warning, and the server still starts.
    gives_way = False
    # It is an App's page, so a caller who may call a tool that names it needs no role for it.
    is_page = False
    # For a resource template: which URIs it serves.
    template: Template | None = None
    # The caller's own credentials, which the listing may repeat. A pin must not.
    secrets: Sequence[str] = ()

    @property
    def pinned_listing(self) -> Listing:
        """The listing as its author wrote it, which is what a pin holds."""
        return self.listing

    def bind(self, call: Call) -> Json:
        """Check and convert the call's arguments. `run` is given the result."""
        return messages.field(call.params, "arguments", dict, {})

    @abc.abstractmethod
    async def run(self, call: Call, arguments: Json) -> Outcome:
        """Call the tool, get the prompt or read the resource."""

    async def complete(self, call: Call) -> Outcome:
        """Suggest values for an argument of a prompt or a resource template."""
        return Finished({"completion": {"values": []}})


class ToolEntry(Entry):
    """An entry that is a tool, and the traits that only tools have."""

    kind = "tool"
    listing: ToolListing
    # The arguments that an HTTP client must repeat in headers.
    mirrors: Sequence[Mirror] = ()
    # Set if this server should run the tool as a task.
    task: TaskOptions | None = None
    # Each run takes a thread for as long as it lasts.
    needs_thread = False
    # A call may end in a task, here or on another server.
    starts_tasks = False
    # It only serves tasks that the caller has started, so it comes with any tool that starts one.
    follows_tasks = False
    # It shows only what the caller may use anyway, so no role needs to name it.
    comes_with_every_role = False

    def __init__(self, listing: ToolListing) -> None:
        self.name = listing["name"]
        self.listing = listing

    @property
    def is_read_only(self) -> bool:
        """Whether the tool says that it changes nothing."""
        return self.listing.get("annotations", {}).get("readOnlyHint") is True

    def final_values(self, arguments: Json) -> Json:
        """The bound arguments as the tool will see them, under the names in its schema.

        The policy judges these. Raises `ToolError` if they cannot be known for certain.
        """
        return arguments

    async def preview(self, call: Call, arguments: Json) -> Preview | None:
        """What `run` would change, if the tool can tell. Raises `ToolError` if it would fail.

        This is called before the user is asked, and again after a yes. If `run` is then given the
        same `arguments` object, it must make that very change or fail.
        """
        return None
