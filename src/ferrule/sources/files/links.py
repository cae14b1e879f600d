"""Links as documents write them: `/guide.md` and `guide.md#install`."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import unquote

_OWN_ID = re.compile(r"\{:? ?#([^\s{}]+)[^{}]*\}$")
_HTML_ID = re.compile(r"""<\w+ [^<>]*?\b(?:id|name)=["']([^"'<>]+)["']""")
_CODE_SPAN = re.compile(r"(`[^`]*`)")
# HTML tags, and the address of a link.
_MARKUP = re.compile(r"</?[A-Za-z][^<>]*>|(?<=\])\([^()]*\)")
_LONGEST_LOOSE_ANCHOR = 2000


class Link(NamedTuple):
    """A link's parts. The path is not decoded, since a file's name may hold a `%`."""

    path: str
    anchor: str
    is_from_top: bool

    @classmethod
    def of(cls, text: str, extensions: tuple[str, ...]) -> "Link":
        """A `#` begins an anchor only after an extension, so `C#.md` is a file."""
        path, anchor = text, ""
        for mark in re.finditer("#", text[:4096]):
            if text[: mark.start()].lower().endswith(extensions):
                path, anchor = text[: mark.start()], text[mark.end() :]
                break
        is_from_top = path.startswith("/") and not path.startswith("//")
        return cls(path[1:] if is_from_top else path, unquote(anchor), is_from_top)


def heading_for(anchor: str, headings: Sequence[str]) -> int | None:
    """The position of the heading that an anchor names, if there is one."""
    for position, heading in enumerate(headings):
        if anchor in _OWN_ID.findall(heading) + _HTML_ID.findall(heading):
            return position
    slugs = _slugs(headings)
    if anchor.lower() in slugs:
        return slugs.index(anchor.lower())
    if len(anchor) > _LONGEST_LOOSE_ANCHOR:
        return None  # Normalizing a run of accents takes quadratic time.
    # Site generators differ in what they make of spaces and punctuation.
    loose = [_letters(slug) for slug in slugs]
    wanted = _letters(anchor)
    return loose.index(wanted) if wanted and wanted in loose else None


def shown(heading: str) -> str:
    """A heading without its id, HTML tags and link addresses."""
    pieces = _CODE_SPAN.split(_OWN_ID.sub("", heading))
    return "".join(one if one[:1] == "`" else _MARKUP.sub("", one) for one in pieces).strip()


def _slugs(headings: Sequence[str]) -> list[str]:
    """Anchors as GitHub makes them: a repeated one gets -1, -2 and so on."""
    repeats: dict[str, int] = {}
    for heading in headings:
        slug = plain = re.sub(r"[^\w -]", "", shown(heading).lower()).replace(" ", "-")
        while slug in repeats:  # Another heading may itself end in that number.
            repeats[plain] += 1
            slug = f"{plain}-{repeats[plain]}"
        repeats[slug] = 0
    return list(repeats)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))
