"""A file of saved calls, and all that the command and the inspector do with it."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec

from ferrule.client.errors import TransportError
from ferrule.core import redaction
from ferrule.core.errors import SetupError, suggest
from ferrule.replay import differences, file, secrets, snapshots
from ferrule.replay.differences import Difference
from ferrule.replay.file import Answer, Document, SavedCall, SavedTarget
from ferrule.replay.rules import Rule
from ferrule.wire.messages import Json

_LONGEST_NAME = 200


@dataclass
class Request:
    """What is sent for a call, secrets included."""

    method: str
    params: Json
    # For the server's questions, in order. Each has the fields of an `Answer`.
    answers: list[Json] = field(default_factory=list)


# Gives `{"result": ...}` or `{"error": ...}`, or raises TransportError.
Send = Callable[[Request], Awaitable[Json]]


@dataclass
class Verdict:
    """How one saved call went."""

    name: str
    call: SavedCall
    status: Literal["passed", "differs", "error", "skipped", "accepted"]
    # The reply as it would be saved. None if there was none, and then `reason` says why.
    actual: Json | None = None
    differences: list[Difference] = field(default_factory=list)
    reason: str = ""


class Suite:
    """The calls in one file. The file is read again for each change.

    Every method raises SetupError if the file cannot be read or written.

    Args:
        path: The file.
        known: Secrets that must not be saved, wherever they appear.
        target: What to record as the target, if the file has none.
    """

    def __init__(
        self, path: Path, known: Collection[str] = (), target: SavedTarget | None = None
    ) -> None:
        self.path = path
        self.target = target
        self._known = set(known)
        # The secrets of the calls that this process saved. They need no variable until it ends.
        self._remembered: dict[str, str] = {}
        # What variables have given. A replayed call may be saved again, under another name.
        self._given: set[str] = set()

    def read(self) -> Document:
        """The file as it is now. It is empty if it does not exist yet."""
        return file.read(self.path, may_be_missing=True)

    def save(self, name: str, request: Request, reply: Json, *, replace: bool = False) -> list[str]:
        """Add a call, and return the environment variables that it will need."""
        name = name.strip()
        if not 0 < len(name) <= _LONGEST_NAME:
            raise SetupError(f"Give the call a name of 1 to {_LONGEST_NAME} characters.")
        if not isinstance(request.params.get("arguments") or {}, dict):
            raise SetupError("The call cannot be saved, because its arguments are not an object.")
        with file.editing(self.path) as document:
            earlier = document.calls.get(name)
            if earlier and not replace:
                raise SetupError(f"{self.path} already has a call {name!r}. Choose another name.")
            try:
                snapshots.readable([request.params, request.answers])
            except RecursionError as error:
                raise SetupError(f"The request cannot be saved: {error}.") from None
            others = [one for key, one in document.calls.items() if key != name]
            taken = dict.fromkeys(secrets.variables_in(msgspec.to_builtins(others)), "")
            found = dict(taken)
            call = self._without_secrets(name, request, found)
            found = {key: value for key, value in found.items() if key not in taken}
            used: set[str] = set()
            secrets.from_variables(msgspec.to_builtins(call), found, used)
            call.expect(self._snapshot(reply, used))
            if earlier:
                call.note, call.ignore = earlier.note, earlier.ignore
            document.calls[name] = call
            document.target = document.target or self.target
        self._remembered |= found
        return list(found)

    def delete(self, name: str) -> None:
        """Remove a call."""
        with file.editing(self.path) as document:
            self.find(document, name)
            del document.calls[name]

    def ignore(self, name: str, rule: str) -> None:
        """Add a rule to one call."""
        Rule.parse(rule)
        with file.editing(self.path) as document:
            call = self.find(document, name)
            if rule not in call.ignore:
                call.ignore.append(rule)

    def stop_ignoring(self, name: str, rule: str) -> None:
        """Remove a rule from one call."""
        with file.editing(self.path) as document:
            call = self.find(document, name)
            call.ignore = [one for one in call.ignore if one != rule]

    def is_for_another_target(self, document: Document) -> bool:
        """Whether the file names a server other than `target`."""
        if not (document.target and self.target):
            return False
        parts = ("url", "path", "command", "server")
        return any(getattr(document.target, one) != getattr(self.target, one) for one in parts)

    def accept(self, verdicts: Iterable[Verdict]) -> None:
        """Expect the replies that these calls got."""
        with file.editing(self.path) as document:
            for verdict in verdicts:
                call = self.find(document, verdict.name)
                if not is_same_request(call, verdict.call):
                    raise SetupError(
                        f"The call {verdict.name!r} was edited after it ran. Run it again."
                    )
                assert verdict.actual is not None
                call.expect(verdict.actual)

    def find(self, document: Document, name: str) -> SavedCall:
        """The call of that name."""
        if name not in document.calls:
            raise SetupError(f"{self.path} has no call {name!r}.{suggest(name, document.calls)}")
        return document.calls[name]

    def request(self, name: str, call: SavedCall) -> tuple[Request, set[str]]:
        """What to send, and the secrets in it. Raises SetupError if a variable is not set."""
        used: set[str] = set()
        saved = [call.params, msgspec.to_builtins(call.answers)]
        try:
            params, answers = secrets.from_variables(saved, self._remembered, used)
        except SetupError as error:
            raise SetupError(f"The call {name!r} {error}") from None
        self._given = self._given | used  # A new set, since another thread may be saving.
        return Request(call.method, params, answers), used

    async def run(
        self, document: Document, name: str, send: Send, also: Sequence[Rule] = ()
    ) -> Verdict:
        """Send one call, and judge its reply. Asking the user first is the caller's job."""
        call = document.calls[name]
        request, used = self.request(name, call)
        try:
            reply = await send(request)
            actual = await asyncio.to_thread(self._snapshot, reply, used)
        except (TransportError, SetupError) as error:
            reason = secrets.hide_in_texts(str(error), self._known | used)
            return Verdict(name, call, "error", reason=reason)
        return await asyncio.to_thread(judge, document, name, actual, also)

    def _snapshot(self, reply: Json, used: set[str]) -> Json:
        try:
            # Digests come first, so that a secret which only seems to be in base64 changes none.
            snapshot: Json = snapshots.readable(snapshots.bare(reply))
        except RecursionError as error:
            raise SetupError(f"The reply cannot be saved or compared: {error}.") from None
        hidden: Json = secrets.hide(snapshot, self._known | used)
        return hidden

    def _without_secrets(self, name: str, request: Request, found: dict[str, str]) -> SavedCall:
        params, known = request.params, self._known | self._given
        if request.method == "resources/read":
            uri = secrets.to_variables(params["uri"], f"{name}_uri", known, found)
            call = SavedCall(resource=uri)
        elif request.method == "prompts/get":
            call = SavedCall(prompt=params["name"])
        else:
            call = SavedCall(tool=params["name"], task="task" in params)
        call.arguments = secrets.to_variables(params.get("arguments") or {}, name, known, found)
        answers = secrets.to_variables(request.answers, f"{name}_answer", known, found)
        call.answers = msgspec.convert(answers, list[Answer])
        return call


def judge(document: Document, name: str, actual: Json, also: Sequence[Rule] = ()) -> Verdict:
    """Compare a reply with what the file expects."""
    call = document.calls[name]
    if call.expected is None:
        return Verdict(name, call, "differs", actual, [Difference((), differences.ABSENT, actual)])
    # An expected reply that was written by hand may be in any form.
    expected = redaction.value(snapshots.readable(snapshots.bare(call.expected)))
    found = differences.between(expected, actual, [*document.rules(name), *also])
    return Verdict(name, call, "differs" if found else "passed", actual, found)


def is_same_request(one: SavedCall, other: SavedCall) -> bool:
    """Whether two saved calls send the same."""
    return (one.method, one.params, one.answers) == (other.method, other.params, other.answers)


def needs_consent(method: str, params: Json, tools: Iterable[object]) -> bool:
    """Whether a request calls a tool that the server does not list as read-only."""
    if method != "tools/call":
        return False
    for tool in tools:
        match tool:
            case {"name": name, "annotations": {"readOnlyHint": True}} if name == params["name"]:
                return False
    return True
