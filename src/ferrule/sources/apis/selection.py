"""Which operations become tools, and under which names."""

import fnmatch
import hashlib
import re
from collections import Counter
from dataclasses import dataclass

from anyascii import anyascii

from ferrule.core.errors import SetupError, suggest
from ferrule.sources.apis.description import METHODS, Operation
from ferrule.sources.apis.omissions import Omissions
from ferrule.sources.apis.settings import Api

_READING = "GET *"
_LONGEST_GENERATED_NAME = 60
# Model APIs refuse a longer one.
_LONGEST_NAME = 64


@dataclass(frozen=True)
class Choice:
    """An operation that is to be a tool."""

    name: str
    operation: Operation
    description: str | None = None
    # The operator has asked for this very tool.
    is_named: bool = False

    def __str__(self) -> str:
        return f"{self.name} ({self.operation})"


def choose(
    api: str, settings: Api, operations: list[Operation], omissions: Omissions
) -> list[Choice]:
    """Those under `tools`, then those that `operations` and `tags` allow. Raises SetupError."""
    if not operations and settings.operations != []:
        raise SetupError("the description has no operations. Check that it is complete.")
    named = [_named(api, key, settings, operations) for key in settings.tools]
    patterns = [_READING] if settings.operations is None else settings.operations
    if settings.operations is not None or not named:
        for pattern in patterns:
            _matching(pattern, operations)
    allowed = [one for one in operations if any(_fits(one, pattern) for pattern in patterns)]
    # Names come first, so that neither `tags` nor `tools` changes that of another operation.
    generated = _generated(api, allowed)
    renamed = {one.operation for one in named}
    chosen = named + [one for one in generated if one.operation not in renamed]
    if settings.tags is None:
        return chosen
    return _with_tags(chosen, settings, operations, omissions)


def _with_tags(
    chosen: list[Choice], settings: Api, operations: list[Operation], omissions: Omissions
) -> list[Choice]:
    tags = settings.tags or []
    known = dict.fromkeys(tag for one in operations for tag in one.tags)
    kept = [one for one in chosen if one.is_named or set(one.operation.tags) & set(tags)]
    for tag in tags:
        if tag not in known:
            hint = suggest(tag, known) or f" The tags are: {list(known)[:30]}."
            raise SetupError(f"no operation has the tag {tag!r}.{hint}")
        if not any(tag in one.operation.tags for one in kept):
            omissions.unused(f"The tag {tag!r}", "`operations` allows none of them")
    for pattern in settings.operations or ():
        if not any(_fits(one.operation, pattern) for one in kept):
            omissions.unused(repr(pattern), "none of them has one of the `tags`")
    return kept


def _named(api: str, key: str, settings: Api, operations: list[Operation]) -> Choice:
    tool, name = settings.tools[key], f"{api}_{key}"
    if len(name) > _LONGEST_NAME:
        raise SetupError(f"{name} is longer than {_LONGEST_NAME} characters. Shorten tools.{key}.")
    exact = [one for one in operations if str(one) == tool.operation]
    first, *others = exact or _matching(tool.operation, operations)
    if others:
        raise SetupError(
            f"tools.{key} matches {len(others) + 1} operations. Name one, such as {str(first)!r}."
        )
    return Choice(name, first, tool.description, is_named=True)


def _matching(pattern: str, operations: list[Operation]) -> list[Operation]:
    found = [one for one in operations if _fits(one, pattern)]
    if not found:
        hint = suggest(pattern, [one.id for one in operations[:2000]])
        raise SetupError(
            f'no operation matches {pattern!r}.{hint} Write an operationId, or "POST /path". '
            f"The methods are {', '.join(METHODS)}."
        )
    return found


def _fits(operation: Operation, pattern: str) -> bool:
    method, space, path = pattern.strip().partition(" ")
    if space and method.upper() == operation.method:
        return fnmatch.fnmatchcase(operation.path, path.strip())
    return pattern == operation.id


def _generated(api: str, operations: list[Operation]) -> list[Choice]:
    """Roles and clients rely on these names, so the rule for them must never change."""
    names = {one: _name(api, one) for one in operations}
    uses = Counter(names.values())
    direct_uses = Counter(name for one, name in names.items() if not one.is_referenced)
    choices = []
    for operation, name in names.items():
        is_shared = (uses if operation.is_referenced else direct_uses)[name] > 1
        if is_shared or len(name) > _LONGEST_GENERATED_NAME:
            digest = hashlib.sha256(str(operation).encode()).hexdigest()[:6]
            name = f"{name[: _LONGEST_GENERATED_NAME - 7]}_{digest}"
        choices.append(Choice(name, operation))
    return choices


def _name(api: str, operation: Operation) -> str:
    """Chinese becomes pinyin, since model APIs take only ASCII names."""
    text = anyascii(operation.id or f"{operation.method.lower()} {operation.path}")
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", text).lower())
    return "_".join([api, *words])
