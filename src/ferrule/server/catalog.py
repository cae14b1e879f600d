"""The Python functions that a server or a source offers."""

import contextlib
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, Unpack

from ferrule.core.errors import suggest
from ferrule.registry.provider import Changes
from ferrule.server.entry import FunctionEntry
from ferrule.server.options import PromptOptions, ResourceOptions, ToolOptions
from ferrule.server.prompts import FunctionPrompt
from ferrule.server.resources import FunctionResource
from ferrule.server.tools import FunctionTool
from ferrule.server.typed import Describer
from ferrule.wire.messages import ENTRY_KINDS, TASK_TOOLS, EntryKind


class CatalogProvider(Protocol):
    """A provider that serves a catalog. Names are the catalog's own, without a prefix."""

    changes: Changes

    def is_taken(self, kind: EntryKind, name: str) -> bool:
        """Whether something that is served beside the catalog has this name."""

    def withdraw(self, kind: EntryKind, name: str) -> bool:
        """Stop serving such an entry. False if there is none."""


class Namespace(Protocol):
    """A server that includes others, whose names must differ."""

    def check_names(self) -> None:
        """Raise ValueError if two of them have one name."""

    def check_new_name(self, catalog: "Catalog", kind: EntryKind, name: str) -> None:
        """Raise ValueError if one of their catalogs cannot have this name."""


class Catalog:
    """Entries by kind and name. Any thread may change it, even while applications serve it.

    The `add_` methods raise TypeError or ValueError for a function that cannot be served.
    """

    def __init__(self) -> None:
        self._tables: dict[EntryKind, dict[str, FunctionEntry]] = {kind: {} for kind in ENTRY_KINDS}
        self._has_task_tool = False
        # Only until it is served: a tool may then be added again because its model has changed.
        self._describer: Describer | None = Describer()
        # The names of the generated task tools that the author has removed.
        self.removed_task_tools: set[str] = set()
        # Weak, so that a server does not keep every application that was built from it.
        self._providers: list[weakref.ref[CatalogProvider]] = []
        # Weak too: a server may be included by a new one in each test.
        self.namespaces = weakref.WeakSet[Namespace]()

    def entries(self, kind: EntryKind) -> list[FunctionEntry]:
        """The entries of one kind, in the order in which they were added."""
        return list(self._tables[kind].values())

    def has(self, kind: EntryKind, name: str) -> bool:
        """Whether there is an entry of this kind and name."""
        return name in self._tables[kind]

    def add_tool(self, fn: Callable[..., Any], /, **options: Unpack[ToolOptions]) -> FunctionTool:
        """Offer a function as a tool."""
        with _with_name_in_errors("tool", fn, options, ToolOptions) as checked:
            tool = FunctionTool(fn, checked, self._describer)
            self._check_task_tool_names(tool)
            self._add(tool)
        return tool

    def add_resource(
        self, uri: str, fn: Callable[..., Any], /, **options: Unpack[ResourceOptions]
    ) -> None:
        """Offer a function as a resource, or as a resource template."""
        with _with_name_in_errors("resource", fn, options, ResourceOptions) as checked:
            self._add(FunctionResource(uri, fn, checked))

    def add_prompt(self, fn: Callable[..., Any], /, **options: Unpack[PromptOptions]) -> None:
        """Offer a function as a prompt."""
        with _with_name_in_errors("prompt", fn, options, PromptOptions) as checked:
            self._add(FunctionPrompt(fn, checked))

    def remove(self, kind: EntryKind, name: str) -> None:
        """Stop serving an entry: one of these, or one that a source serves beside them."""
        removed = self._tables[kind].pop(name, None)
        if removed:
            self._announce(removed)
            return
        withdrawn = [provider.withdraw(kind, name) for provider in self._served_by()]
        if kind == "tool" and name in self._reserved_names(self._has_task_tool):
            self.removed_task_tools.add(name)
        elif not any(withdrawn):
            plural = "resources" if kind == "template" else f"{kind}s"
            hint = suggest(name, list(self._tables[kind]))
            raise KeyError(f"{name!r} is not among the {plural}.{hint}")

    def resource_updated(self, uri: str, tenant: str | None) -> None:
        """Tell the subscribers of a resource, on every worker."""
        for provider in self._served_by():
            provider.changes.resource_updated(uri, tenant=tenant, everywhere=True)

    def announce_through(self, provider: CatalogProvider) -> None:
        """Announce each later change through a provider that serves this catalog."""
        self._describer = None
        providers = dict.fromkeys([*self._served_by(), provider])
        self._providers = [weakref.ref(one) for one in providers]

    def _served_by(self) -> list[CatalogProvider]:
        providers = (reference() for reference in self._providers)
        return [provider for provider in providers if provider]

    def _add(self, entry: FunctionEntry) -> None:
        for namespace in list(self.namespaces):
            namespace.check_new_name(self, entry.kind, entry.name)
        is_taken = any(one.is_taken(entry.kind, entry.name) for one in self._served_by())
        if is_taken or self._tables[entry.kind].setdefault(entry.name, entry) is not entry:
            raise ValueError(
                f"{entry.name!r} is taken; choose another, or remove the old one first"
            )
        self._announce(entry)

    def _announce(self, entry: FunctionEntry) -> None:
        for provider in self._served_by():
            provider.changes.entries_changed(entry.kind, everywhere=True)
            if isinstance(entry, FunctionTool) and entry.page:
                provider.changes.entries_changed("resource", everywhere=True)

    def _check_task_tool_names(self, tool: FunctionTool) -> None:
        has_task_tool = self._has_task_tool or tool.task is not None
        for name in self._reserved_names(has_task_tool):
            if name == tool.name or name in self._tables["tool"]:
                raise ValueError(f"a server with tasks adds its own tool {name!r}; rename yours")
        self._has_task_tool = has_task_tool

    def _reserved_names(self, has_task_tool: bool) -> set[str]:
        """Many clients can follow a task only through the tools that have these names."""
        return set(TASK_TOOLS) - self.removed_task_tools if has_task_tool else set()


@contextlib.contextmanager
def _with_name_in_errors(
    kind: str, fn: Any, options: Mapping[str, Any], known: Any
) -> Iterator[Any]:
    """Say which function a mistake is in. Yields the options, with a peer's spelling translated."""
    try:
        if not callable(fn):
            raise TypeError("it is not a function; to give a name, write name=...")
        if options.keys() - known.__annotations__.keys():
            from ferrule.server import porting

            options = porting.translate_options(options, known.__annotations__)
        yield options
    except (TypeError, ValueError) as error:
        category = TypeError if isinstance(error, TypeError) else ValueError
        name = options.get("name") or getattr(fn, "__name__", fn)
        raise category(f"Cannot serve {name!r} as a {kind}: {error}") from None
