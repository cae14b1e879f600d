"""What differs between two replies, by path."""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ferrule.replay import lines
from ferrule.replay.rules import Place, Rule, path_of
from ferrule.replay.snapshots import JSON_TEXT, is_json_text, text_of
from ferrule.wire.messages import Json

MOST = 100
_MOST_ROWS = 40
_LINE_LENGTH = 200
_IGNORED = "[ignored]"

ABSENT: Any = object()


@dataclass(frozen=True)
class Difference:
    """One place where the replies differ. A side that has nothing there is `ABSENT`."""

    place: Place
    expected: Any
    actual: Any

    @property
    def path(self) -> str:
        """The place as text. It is empty if one reply is a result and the other an error."""
        return path_of(self.place)

    def rows(self) -> list[lines.Row]:
        """A short view of both sides: a line diff for texts of several lines, or else one row."""
        old, new = self.expected, self.actual
        if isinstance(old, str) and isinstance(new, str) and ("\n" in old or "\n" in new):
            every = lines.rows(old.split("\n"), new.split("\n"), context=2)
            found = list(itertools.islice(every, _MOST_ROWS))
            if next(every, None):
                found.append(lines.Row("gap"))
        else:
            found = [lines.Row("changed", _json(old), _json(new))]
        return [
            lines.Row(row.kind, *lines.excerpts(row.old, row.new, _LINE_LENGTH), row.lines)
            for row in found
        ]

    def to_json(self) -> Json:
        """For `--json`. An absent side is left out."""
        sides = {"expected": self.expected, "actual": self.actual}
        return {"path": self.path} | {name: one for name, one in sides.items() if one is not ABSENT}


def between(expected: Json, actual: Json, rules: Sequence[Rule] = ()) -> list[Difference]:
    """The first `MOST` differences between two readable replies."""
    if expected.keys() != actual.keys():
        return [Difference((), expected, actual)]
    if "result" in expected:
        expected, actual = expected["result"], actual["result"]
    if _repeats_data(expected) and _repeats_data(actual):
        expected, actual = _without_text(expected), _without_text(actual)
    return list(itertools.islice(_compare(expected, actual, (), rules), MOST))


def _compare(old: Any, new: Any, place: Place, rules: Sequence[Rule]) -> Iterator[Difference]:
    if _is_same(old, new) or any(not one.pattern and one.covers(place) for one in rules):
        return
    old_text, new_text = text_of(old), text_of(new)
    if old_text is not None and new_text is not None:
        for rule in rules:
            if rule.pattern and rule.covers(place):
                old_text = rule.pattern.sub(_IGNORED, old_text)
                new_text = rule.pattern.sub(_IGNORED, new_text)
        if old_text != new_text:
            yield Difference(place, old_text, new_text)
    elif is_json_text(old) and is_json_text(new):
        yield from _compare(old[JSON_TEXT], new[JSON_TEXT], place, rules)
    elif _is_object(old) and _is_object(new):
        for name in old | new:
            pair = old.get(name, ABSENT), new.get(name, ABSENT)
            yield from _compare(*pair, (*place, name), rules)
    elif isinstance(old, list) and isinstance(new, list):
        yield from _compare_lists(old, new, place, rules)
    else:
        yield Difference(place, old, new)


def _compare_lists(
    old: list[Any], new: list[Any], place: Place, rules: Sequence[Rule]
) -> Iterator[Difference]:
    # Without the common end, an item that was added or removed does not shift those after it.
    old_end, new_end = len(old), len(new)
    while old_end != new_end and old_end and new_end:
        last = _compare(old[old_end - 1], new[new_end - 1], (*place, old_end - 1), rules)
        if next(last, None):
            break
        old_end, new_end = old_end - 1, new_end - 1
    pairs = itertools.zip_longest(old[:old_end], new[:new_end], fillvalue=ABSENT)
    for index, pair in enumerate(pairs):
        yield from _compare(*pair, (*place, index), rules)


def _is_same(old: Any, new: Any) -> bool:
    """To Python, true is equal to 1, within a list or a dict too."""
    if old != new:
        return False
    if isinstance(old, dict):
        return all(_is_same(item, new[name]) for name, item in old.items())
    if isinstance(old, list):
        return all(map(_is_same, old, new))
    return isinstance(old, bool) == isinstance(new, bool)


def _is_object(value: Any) -> bool:
    return isinstance(value, dict) and not is_json_text(value) and text_of(value) is None


def _repeats_data(result: Json) -> bool:
    """Whether a tool's only text is its structured content once more."""
    match result:
        case {"structuredContent": data, "content": [{"text": text}]}:
            value = text[JSON_TEXT] if is_json_text(text) else text
            forms = [data]
            if isinstance(data, dict) and data.keys() == {"result"}:
                forms += [data["result"], _json(data["result"])]
            return any(_is_same(one, form) for form in forms for one in (value, text))
    return False


def _without_text(result: Json) -> Json:
    return result | {"content": [result["content"][0] | {"text": ""}]}


def _json(value: Any) -> str | None:
    return None if value is ABSENT else json.dumps(value, ensure_ascii=False)
