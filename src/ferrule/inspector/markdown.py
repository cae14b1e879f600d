"""A server's Markdown as HTML that runs nothing and loads nothing."""

import html
import re
from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

# A reference to a link can be repeated until the HTML is far larger than its source.
_LONGEST_HTML = 400_000
_SAMPLE_CHARACTERS = 20_000
_FENCE = re.compile(r"^ {0,3}(```|~~~)", re.MULTILINE)
# A list alone, or a line that starts with #, is as likely to be YAML, a diff or a comment.
_SIGNS = re.compile(
    r"""^\#{2,6}\ \S
    | \A\s{0,9}\#\ \S.*\r?\n(\r?\n|[-*]\ )
    | ^\ {0,3}```
    | ^\|?\ ?:?-{3,}:?\ ?\|[-:|\ ]*\r?$
    | (?<![A-Za-z0-9*/(])\*\*[^\s*/][^*\n]{0,200}(?<![\s(])\*\*(?![A-Za-z0-9*])
    | \[[^\[\]\n]{1,200}\]\((https?://|mailto:)
    """,
    re.MULTILINE | re.VERBOSE,
)


def looks_like_markdown(text: str) -> bool:
    """Whether a text with no media type has marks that plain text rarely has."""
    return bool(_SIGNS.search(text[:_SAMPLE_CHARACTERS].removeprefix("\ufeff")))


def render(text: str, start: int = 0, stop: int | None = None) -> str:
    """The HTML for a text, or for one part of it. A part may begin within a code block."""
    fences = _FENCE.findall(text, 0, start)
    part = text[start:stop].removeprefix("\ufeff")
    made: str = _parser.render(f"{fences[-1]}\n{part}" if len(fences) % 2 else part)
    return made if len(made) <= _LONGEST_HTML else f"<pre>{html.escape(part)}</pre>"


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://", "mailto:"))


class _Renderer(RendererHTML):
    def link_open(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        address = str(tokens[idx].attrs["href"])
        if not address:  # The parser does not ask whether an empty address is valid.
            return "<a>"
        shown = html.escape(address)
        return f'<a href="{shown}" title="{shown}" target="_blank" rel="noopener noreferrer">'

    def image(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        address = html.escape(str(tokens[idx].attrs["src"]))
        label = html.escape(tokens[idx].content) or address
        return f'<span class="result-unloaded" title="{address}">{label}</span>'


_parser = _Parser("commonmark", {"html": False, "breaks": True}, renderer_cls=_Renderer)
_parser.enable(["table", "strikethrough"])
