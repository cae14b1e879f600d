"""Where a part of a text has gone in a later version, if that is certain."""

import collections
from collections.abc import Sequence

from ferrule.core import matching


class Alignment:
    """Compares two versions, as lists of lines or of words."""

    def __init__(self, then: Sequence[str], now: Sequence[str]) -> None:
        self._then = then
        self._now = now
        self._blocks = matching.blocks(then, now)

    def is_matched(self, start: int, end: int) -> bool:
        """Whether a range seems to be unchanged, though it may be a lookalike."""
        return self._likely_place(start, end) is not None

    def place_of(self, start: int, end: int) -> int | None:
        """Where a range begins now. None if it has changed, or if a lookalike could be taken."""
        place = self._likely_place(start, end)
        if place is None:
            return None
        then, now, size = self._then, self._now, end - start
        above = matching.common_start(then[:start][::-1], now[:place][::-1])
        below = matching.common_start(then[end:], now[place + size :])
        if _has_rival(then, now, start, size, above, below):
            return None
        if _has_rival(now, then, place, size, above, below):
            return None
        neighbours = [*then[start - above : start], *then[end : end + below]]
        if not any(map(str.strip, neighbours)) and self._is_crossed(start, place, size):
            return None
        return place

    def gap_at(self, position: int) -> int | None:
        """Where removed items belong: beside a neighbour that is still there."""
        above = self.place_of(position - 1, position)
        if above is not None:
            return above + 1
        below = self.place_of(position, position + 1)
        if below is not None:
            return below
        return {len(self._then): len(self._now), 0: 0}.get(position)

    def replacement_of(self, start: int, end: int) -> tuple[int, int]:
        """What has taken the place of a range: all between its unchanged neighbours."""
        top, bottom = 0, len(self._now)
        for block in self._blocks:
            if block.old < start:
                top = block.new + min(block.size, start - block.old)
            if block.old + block.size > end:
                bottom = block.new + max(0, end - block.old)
                break
        return top, bottom

    def _likely_place(self, start: int, end: int) -> int | None:
        for block in self._blocks:
            if block.old <= start and end <= block.old + block.size:
                return block.new + start - block.old
        return None

    def _is_crossed(self, start: int, place: int, size: int) -> bool:
        """Whether something that each version has once is now on the other side of a range."""
        then, now = self._then, self._now
        crossed = set(then[:start]).intersection(now[place + size :])
        crossed |= set(then[start + size :]).intersection(now[:place])
        counts = collections.Counter([*then, *now])
        return any(counts[item] == 2 for item in crossed)


def _has_rival(
    own: Sequence[str], other: Sequence[str], start: int, size: int, above: int, below: int
) -> bool:
    """Whether the other version has a range elsewhere, with more of its neighbours on one side.

    `above` and `below` are how many neighbours it has kept in its likely place. Copies that both
    versions have do not count.
    """
    wider = []
    if start > above:
        wider.append(_joined(own[start - above - 1 : start + size]))
    if start + size + below < len(own):
        wider.append(_joined(own[start : start + size + below + 1]))
    own_text, other_text = _joined(own), _joined(other)
    return any(other_text.count(one) >= own_text.count(one) for one in wider)


def _joined(items: Sequence[str]) -> str:
    """No text holds a NUL, so a search in this finds only whole items."""
    return "\0" + "\0\0".join(items) + "\0"
