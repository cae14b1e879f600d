"""Errors that are not the protocol's, and how each reaches the caller."""

import logging
from collections.abc import Iterable

from ferrule.core.current import call_id, new_id
from ferrule.wire.errors import INVALID_PARAMS, ProtocolError, brief
from ferrule.wire.messages import Json

log = logging.getLogger("ferrule")

# Finds what `report_crash` has logged.
CRASH_LINE = r"Error id \w+: .* crashed"


class ToolError(Exception):
    """A failure whose text is meant for the model.

    Raise it in a tool, and the caller gets the text as it is. `Client.call_tool` raises it when a
    tool reports an error.
    """


class Declined(ToolError):
    """The user refused to answer a question.

    Args:
        action: "decline" if the user said no, or "cancel" if they closed the question. It is also
            an attribute.
    """

    def __init__(self, action: str) -> None:
        super().__init__(f"The user {'declined' if action == 'decline' else 'cancelled'}.")
        self.action = action


class SetupError(Exception):
    """An operator's mistake, found at start. The text is one line that names the fix."""


def needs_extra(what: str, extra: str) -> SetupError:
    # Ferrule is installed from its source, so its bare name would fetch something else.
    return SetupError(
        f'{what} needs the extra `{extra}`. In Ferrule\'s folder, run: pip install ".[{extra}]"'
    )


def tool_error(text: str) -> Json:
    # A lone surrogate in an exception's text must not make the reply unsendable.
    text = text.encode(errors="backslashreplace").decode()
    return {"content": [{"type": "text", "text": text}], "isError": True}


def explain(error: BaseException) -> str | None:
    """The text of a ToolError, even one that a task group has wrapped. None for a crash."""
    if isinstance(error, BaseExceptionGroup):
        texts = [explain(one) for one in error.exceptions]
        return " ".join(filter(None, texts)) if all(texts) else None
    if isinstance(error, ToolError):
        return str(error) or "The call failed."
    return None


def unknown(kind: str, name: str) -> ProtocolError:
    # No suggestion: it could name something that is hidden from this caller.
    text = f"Unknown {kind} {brief(name)}. List them to see the names."
    return ProtocolError(INVALID_PARAMS, text)


def not_found(uri: str, why: str = "") -> ProtocolError:
    text = f"Resource not found: {brief(uri, 200)}.{why}"
    return ProtocolError(INVALID_PARAMS, text, {"uri": uri})


def no_task(id: str) -> ProtocolError:
    text = f"There is no task {brief(id)}. Check the id; it may have expired."
    return ProtocolError(INVALID_PARAMS, text)


def report_crash(what: str, error: BaseException) -> str:
    """Log a crash whole, and return what the caller may know of it."""
    crash_id = call_id() or new_id()
    log.error("Error id %s: %s crashed", crash_id, what, exc_info=error)
    return f"Internal error in {what}. The server's log has the details under id {crash_id}."


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that names the nearest known word. Empty if none is."""
    import difflib

    by_folded = {name.casefold(): name for name in known}
    near = difflib.get_close_matches(word[:200].casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[near[0]]!r}?" if near else ""
