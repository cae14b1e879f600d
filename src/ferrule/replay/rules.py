"""Paths into a reply, and the rules that say which of them to ignore."""

import fnmatch
import json
import re
from dataclasses import dataclass

from ferrule.core.errors import SetupError

# Keys of objects, and indexes of lists.
Place = tuple[str | int, ...]

_PLAIN_KEY = re.compile(r"[\w/-]+")
_STEP = re.compile(
    r'\[(?P<index>\d{1,9}|\*)\]|\[(?P<quoted>"(?:[^"\\]|\\.)*")\]|(?:^|\.)(?P<name>[^.\[\]~"]+)'
)
_HELP = "Write a path such as created_at, orders[*].id or text~[0-9]+."


def path_of(place: Place) -> str:
    """A place as text, such as `structuredContent.orders[0].id`. A rule can use it as it is."""
    steps = []
    for step in place:
        if isinstance(step, str) and _PLAIN_KEY.fullmatch(step):
            steps.append(f".{step}")
        else:
            steps.append(f"[{json.dumps(step, ensure_ascii=False)}]")
    return "".join(steps).removeprefix(".")


def rule_for(place: Place) -> str:
    """The rule that ignores one place."""
    path = path_of(place)
    # A single name would match at any depth.
    return f"$.{path}" if len(place) == 1 and not path.startswith("[") else path


@dataclass(frozen=True)
class _Name:
    """A step that may have wildcards. A lone star also matches an index."""

    pattern: str

    def matches(self, step: str | int) -> bool:
        return self.pattern == "*" or (
            isinstance(step, str) and fnmatch.fnmatchcase(step, self.pattern)
        )


_Step = str | int | _Name
_ANY_DEPTH = _Name("**")


@dataclass(frozen=True)
class Rule:
    """`PATH` ignores a value. `PATH~PATTERN` ignores the matching parts of the texts within it."""

    steps: tuple[_Step, ...]
    pattern: re.Pattern[str] | None

    @classmethod
    def parse(cls, text: str) -> "Rule":
        """Raises SetupError if the text is not a rule."""
        try:
            steps, rest = _steps(text.lstrip())
            if rest[:1] not in ("", "~") or rest == "~" or not (steps or rest):
                raise ValueError
            pattern = re.compile(rest[1:]) if rest else None
        except (re.error, OverflowError, RecursionError) as error:
            raise SetupError(
                f"The pattern in {text!r} is not a regular expression: {error}."
            ) from None
        except ValueError:
            raise SetupError(f"Cannot read the rule {text!r}. {_HELP}") from None
        if steps[:1] == [_Name("$")]:
            return cls(tuple(steps[1:]), pattern)
        return cls((_ANY_DEPTH, *steps), pattern)

    def covers(self, place: Place) -> bool:
        """Whether the place is one that the path names, or lies within one."""
        return _begins(place, self.steps)


def _steps(text: str) -> tuple[list[_Step], str]:
    steps: list[_Step] = []
    position = 0
    while found := _STEP.match(text, position):
        position = found.end()
        if found["quoted"]:
            steps.append(json.loads(found["quoted"]))
        elif found["index"] and found["index"] != "*":
            steps.append(int(found["index"]))
        else:
            steps.append(_Name((found["name"] or "*").strip()))
    return steps, text[position:]


def _begins(place: Place, steps: tuple[_Step, ...]) -> bool:
    # Each depth in the place to which the steps so far can lead. Backtracking is exponential.
    depths = [0]
    for step in steps:
        if step == _ANY_DEPTH:
            depths = list(range(depths[0], len(place) + 1))
        else:
            depths = [one + 1 for one in depths if one < len(place) and _fits(step, place[one])]
        if not depths:
            return False
    return True


def _fits(step: _Step, key: str | int) -> bool:
    return step.matches(key) if isinstance(step, _Name) else step == key
