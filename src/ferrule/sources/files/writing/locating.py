"""Where in a text an edit goes. An error shows the caller what to quote instead."""

import unicodedata

from ferrule.core.errors import ToolError
from ferrule.sources.files import links
from ferrule.sources.files.text import LARGEST_PARSED, Heading, extent, headings_of, plain_title
from ferrule.wire.errors import brief

_MOST_CANDIDATES = 10
_MOST_HEADINGS = 30
# Other changes wait while a file is parsed.
_MOST_PARSED_LINES = 100_000
# A title is looked at again for each heading under it.
_LONGEST_TITLE = 300
_AROUND = 100
_LONGEST_NEAREST = 3000
# The nearest text is the place that has most of these samples of the quoted text.
_SAMPLES = 32
_PLACES_OF_A_SAMPLE = 20


def only_occurrence(path: str, text: str, old: str, may_read: bool) -> int:
    """Where `old` begins. Raises ToolError unless there is exactly one such place."""
    places = _places(text, old, _MOST_CANDIDATES + 1)
    if len(places) == 1:
        return places[0]
    if places:
        is_many = len(places) > _MOST_CANDIDATES
        count = f"over {_MOST_CANDIDATES}" if is_many else len(places)
        lines = [
            f"old occurs {count} times in {path}, so nothing was changed. "
            "Quote more of the text around the one that you mean."
        ]
        for start in places[:_MOST_CANDIDATES] if may_read else ():
            excerpt = _excerpt(text, start, start + min(len(old), _AROUND))
            lines.append(f"line {_line_at(text, start)}: {excerpt!r}")
        raise ToolError("\n".join(lines))
    problem = f"old is not in {path}, so nothing was changed."
    if may_read and _occurs_in_another_form(text, old):
        # The two forms look alike, so showing the nearest text would not help.
        raise ToolError(
            f"{problem} The file has this text in another Unicode form, such as a letter followed "
            "by a separate accent. Copy it from the file, or quote only the text beside "
            "that letter."
        )
    near = _nearest(text, old) if may_read else None
    if near is None:
        raise ToolError(f"{problem} Read the file, and quote its text exactly.")
    start, end = near
    raise ToolError(
        f"{problem} Quote it exactly, with its spaces and punctuation. The nearest text is at "
        f"line {_line_at(text, start)}:\n{_excerpt(text, start, end)}"
    )


def addition(
    path: str, text: str, new: str, heading: str | None, may_read: bool
) -> tuple[int, str]:
    """Where to append, and the text with the line ends that keep it apart from its neighbours."""
    position = _section_end(path, text, heading, may_read) if heading else len(text)
    if position and text[position - 1] != "\n" and not new.startswith("\n"):
        new = "\n" + new
    if not new.endswith("\n"):
        new += "\n"
    next_line = text[position : text.find("\n", position)].strip()
    if next_line and not next_line.startswith("#") and not new.endswith("\n\n"):
        new += "\n"  # An underlined heading would take in the line above it.
    return position, new


def _section_end(path: str, text: str, name: str, may_read: bool) -> int:
    """The end of the section's last line that is not blank."""
    if len(text) > LARGEST_PARSED or text.count("\n") > _MOST_PARSED_LINES:
        raise ToolError(f"{path} is too large to parse. Use edit_file, or leave heading out.")
    headings = headings_of(text)
    trails = _trails(headings)
    wanted = plain_title(name)
    fitting = [one for one in headings if _fits(wanted, one, trails[one])]
    level = len(name.strip()) - len(name.strip().lstrip("#"))
    fitting = [one for one in fitting if one.level == level] or fitting
    if len(fitting) != 1:
        if fitting:
            problem = (
                f"Several headings fit {brief(name)} in {path}, so nothing was changed. "
                'Add the headings above it, as in "Setup > Notes", or use edit_file.'
            )
        else:
            problem = f"{path} has no heading {brief(name)}. Name one in full, or leave it out."
        choices = (fitting or headings)[:_MOST_HEADINGS] if may_read else []
        lines = [f"line {one.line}: {' > '.join(trails[one])[-200:]}" for one in choices]
        raise ToolError("\n".join([problem, *lines]))
    _, last = extent(fitting[0], headings)
    section = "\n".join(text.split("\n")[:last]).rstrip()
    return text.find("\n", len(section)) + 1 or len(text)


def _trails(headings: list[Heading]) -> dict[Heading, list[str]]:
    """Each heading's text, after those of the headings above it."""
    trails = {}
    above: dict[int, str] = {}
    for heading in headings:
        above = {level: title for level, title in above.items() if level < heading.level}
        above[heading.level] = links.shown(heading.text)[:_LONGEST_TITLE]
        trails[heading] = list(above.values())
    return trails


def _fits(wanted: str, heading: Heading, trail: list[str]) -> bool:
    """Unlike in reading, a part of a heading is not enough."""
    spellings = [heading.text, *(">".join(trail[start:]) for start in range(len(trail)))]
    return wanted in map(plain_title, spellings)


def _places(text: str, wanted: str, most: int) -> list[int]:
    """Occurrences that overlap count too: `aa` is twice in `aaa`."""
    places: list[int] = []
    found = text.find(wanted)
    while found >= 0 and len(places) < most:
        places.append(found)
        found = text.find(wanted, found + 1)
    return places


def _occurs_in_another_form(text: str, old: str) -> bool:
    if len(old) > _LONGEST_NEAREST:
        return False  # Normalizing a run of accents takes quadratic time.
    return any(unicodedata.normalize(form, old) in text for form in ("NFC", "NFD"))


def _nearest(text: str, old: str) -> tuple[int, int] | None:
    """Short samples of `old` each vote for where it would begin. Rare ones count more."""
    # The only letter whose lower case is longer, which would move all positions.
    folded, wanted = (one.replace("İ", "I").lower() for one in (text, old[:_LONGEST_NEAREST]))
    size = max(2, min(len(wanted) // 4, 8))
    votes: list[tuple[int, float]] = []
    for offset in range(0, len(wanted) - size + 1, len(wanted) // _SAMPLES + 1):
        places = _places(folded, wanted[offset : offset + size], _PLACES_OF_A_SAMPLE)
        votes += [(place - offset, 1 / len(places)) for place in places]
    if not votes:
        return None
    tolerance = len(wanted) // 8 + 2

    def support(start: int) -> float:
        return sum(weight for other, weight in votes if abs(other - start) <= tolerance)

    best = max((start for start, _ in votes), key=support)
    agreeing = [start for start, _ in votes if abs(start - best) <= tolerance]
    return max(0, max(agreeing[0], best)), min(len(text), min(agreeing[-1], best) + len(wanted))


def _excerpt(text: str, start: int, end: int) -> str:
    """A range with the rest of its lines, as far as those are short."""
    line_start = text.rfind("\n", 0, start) + 1
    line_end = text.find("\n", max(start, end - 1))
    if line_end < 0:
        line_end = len(text)
    return text[max(line_start, start - _AROUND) : min(line_end, end + _AROUND)]


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
