"""Which client capability each question, and each use of tasks, needs."""

from collections.abc import Iterable

from ferrule.wire.errors import METHOD_NOT_FOUND, MISSING_CAPABILITY, ProtocolError, brief
from ferrule.wire.messages import TASKS, Json

_NEEDS = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}


def require(questions: Iterable[Json], capabilities: Json) -> None:
    """Refuse to ask a client what it has not declared that it can answer."""
    missing: dict[str, Json] = {}
    for question in questions:
        if not (name := _NEEDS.get(question["method"])):
            raise ProtocolError(METHOD_NOT_FOUND, f"No client answers {brief(question['method'])}.")
        part = _part(name, question.get("params") or {})
        declared = capabilities.get(name)
        if name == "elicitation" and isinstance(declared, dict) and "url" not in declared:
            declared = {"form": {}}  # Declaring no mode means forms.
        if not isinstance(declared, dict) or (part and part not in declared):
            missing.setdefault(name, {}).update({part: {}} if part else {})
    if missing:
        names = " and ".join(".".join([name, *parts]) for name, parts in missing.items())
        raise ProtocolError(
            MISSING_CAPABILITY,
            f"This call needs the client capability {names}. Use a client that declares it.",
            {"requiredCapabilities": missing},
        )


def _part(name: str, params: Json) -> str | None:
    if name == "elicitation":
        return str(params.get("mode", "form"))
    if name == "sampling" and ("tools" in params or "toolChoice" in params):
        return "tools"
    return None


def essential(capabilities: Json) -> Json:
    """The part of a client's capabilities that decides what it can be asked."""
    parts = ("form", "url", "tools", "context")
    return {
        name: {part: {} for part in parts if part in capabilities[name]}
        for name in _NEEDS.values()
        if isinstance(capabilities.get(name), dict)
    }


def is_question(value: object) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(value.get("method"), str)
        and isinstance(value.get("params") or {}, dict)
    )


def with_tasks(capabilities: Json) -> Json:
    return {**capabilities, "extensions": {TASKS: {}, **capabilities.get("extensions", {})}}


def has_tasks(capabilities: Json) -> bool:
    extensions = capabilities.get("extensions")
    return isinstance(extensions, dict) and TASKS in extensions


def require_tasks(capabilities: Json) -> None:
    if not has_tasks(capabilities):
        raise ProtocolError(
            MISSING_CAPABILITY,
            f"This needs the extension {TASKS}. Use a client that declares it.",
            {"requiredCapabilities": with_tasks({})},
        )
