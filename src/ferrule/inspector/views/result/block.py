"""One block of a result, in the form that fits it, with a switch to its other forms."""

import functools
from collections.abc import Callable
from typing import Any

from nicegui import ui

from ferrule.inspector import markdown, tables
from ferrule.inspector.blocks import Block, json_in, page_starts
from ferrule.inspector.downloads import Download, as_text
from ferrule.inspector.language import t
from ferrule.inspector.views.download_route import DownloadOwner
from ferrule.inspector.views.figures import size_text
from ferrule.inspector.views.json_tree import json_tree
from ferrule.inspector.views.result.pager import Pager
from ferrule.inspector.views.result.table import TableView
from ferrule.inspector.views.widgets import badge, box, icon_button, text, with_props
from ferrule.wire.messages import Json

# A label, and the function that draws that form.
Form = tuple[str, Callable[[], object]]

_DELIMITERS = {"text/csv": ",", "text/tab-separated-values": "\t"}


def block_view(block: Block) -> None:
    """Show a text, a binary or a JSON value."""
    with DownloadOwner().classes("result-block") as owner:
        with box("f-row result-block-head") as head:
            block_title(block)
        body = box("f-column result-block-body")
    if block.kind == "binary":
        return _binary(block, owner, head, body)
    url = owner.offer(Download(block.file_name, lambda: as_text(block.content), block.media_type))
    forms = _text_forms(block, url) if block.kind == "text" else _value_forms(block.content)
    with head:
        switch(forms, body)
        icon_button("content_copy", t("Copy"), lambda: _copy_from(url))
        download_link(url, t("Download"))


def block_title(block: Block) -> None:
    """What a block is and where it comes from. It fills the start of a row."""
    if block.role:
        badge(block.role, "accent" if block.role == "user" else "ok").classes("result-role")
    if block.uri:
        text(block.uri[:500], "f-mono f-clip")
    elif block.kind == "text":
        text(t("Text and structured content") if block.is_structured else t("Text"), "f-muted")
    elif block.kind == "value":
        text(t("Structured content") if block.is_structured else "JSON", "f-muted")
    if block.media_type:
        text(block.media_type, "f-muted f-clip")
    box("f-grow")


def switch(forms: list[Form], body: ui.element) -> None:
    """Buttons that choose which form `body` shows. It begins with the first."""
    buttons: list[ui.element] = []

    def show(chosen: int) -> None:
        for place, one in enumerate(buttons):
            one.props["aria-pressed"] = "true" if place == chosen else "false"
        with body.clear():
            forms[chosen][1]()

    if len(forms) > 1:
        with with_props(box("f-switch"), role="group", aria_label=t("Show as")):
            for place, (label, _) in enumerate(forms):
                one = text(label, tag="button").props("type=button")
                buttons.append(one.on("click", functools.partial(show, place), []))
    show(0)


def download_link(url: str, label: str) -> None:
    """An icon that saves a file."""
    with with_props(box("result-save", "a"), href=url, download="", title=label, aria_label=label):
        ui.icon("download")


def paged_text(content: str, is_markdown: bool = False) -> None:
    """A text of any length."""
    starts = page_starts(content)
    stops = [*starts[1:], len(content)]
    holder = box("result-text")

    def show(page: int) -> None:
        with holder.clear():
            if is_markdown:
                made = markdown.render(content, starts[page], stops[page])
                ui.html(made, sanitize=False).classes("result-markdown")
            else:
                text(content[starts[page] : stops[page]], "result-plain", "pre")

    Pager(len(starts), show)
    show(0)


def _text_forms(block: Block, url: str) -> list[Form]:
    content, media_type = block.content, block.media_type
    if not content:
        return [("", lambda: text(t("The text is empty."), "f-muted"))]
    plain: Form = (t("Plain text"), lambda: paged_text(content))
    rendered: Form = ("Markdown", lambda: paged_text(content, is_markdown=True))
    if media_type == "image/svg+xml":
        return [(t("Image"), lambda: _player("img", url)), plain]
    if media_type in _DELIMITERS:
        table = tables.read_csv(content, _DELIMITERS[media_type])
        return [(t("Table"), lambda: TableView(table)), plain] if table else [plain]
    if media_type in ("text/markdown", "text/x-markdown"):
        return [rendered, plain]
    value = json_in(content)
    if value is not None:
        return [*_value_forms(value), plain]
    if not media_type and markdown.looks_like_markdown(content):
        return [rendered, plain]
    return [plain, rendered] if media_type in ("", "text/plain") and "\n" in content else [plain]


def _value_forms(value: Any) -> list[Form]:
    tree: Form = (t("Tree"), lambda: json_tree(value))
    found, rest = tables.find_tables(value)
    if not found:
        return [tree]
    table: Form = (t("Table"), lambda: _tables(found, rest))
    # One object in a list reads better as a tree.
    is_single = all(len(one.rows) == 1 and isinstance(one.rows[0], dict) for one in found)
    return [tree, table] if is_single else [table, tree]


def _tables(found: list[tables.Table], rest: Json) -> None:
    for table in found:
        TableView(table)
    if rest:
        json_tree(rest)


def _binary(block: Block, owner: DownloadOwner, head: ui.element, body: ui.element) -> None:
    try:
        size = len(block.decode())
    except ValueError:
        with body:
            text(t("The data is not valid base64. The server must correct it."), "f-warn")
            json_tree(block.content)
        return
    url = owner.offer(Download(block.file_name, block.decode, block.media_type))
    with head:
        text(size_text(size), "f-muted result-figure")
        download_link(url, t("Download"))
    with body:
        if block.media_type.startswith("image/"):
            _player("img", url)
        elif block.media_type.startswith("audio/"):
            _player("audio", url)
        else:
            with_props(text(block.file_name, "result-file", "a"), href=url, download="")


def _player(tag: str, url: str) -> None:
    """An image or a sound. In <img>, an SVG image runs no script and loads nothing."""
    element = with_props(box("result-media", tag), src=url)
    if tag == "img":
        with_props(element, alt=t("Image"))
    else:
        with_props(element, controls=True, aria_label=t("Audio"))
    holder = box("result-record")

    def on_error() -> None:
        element.set_visibility(False)
        with holder.clear():
            text(t("The browser cannot read this data. Download it, or check its type."), "f-warn")

    element.on("error", on_error, [])


async def _copy_from(url: str) -> None:
    script = (
        f"fetch({url!r}).then((response) => response.text())"
        ".then((text) => navigator.clipboard.writeText(text)).then(() => true, () => false)"
    )
    is_copied = await ui.run_javascript(script, timeout=60)
    ui.notify(t("Copied") if is_copied else t("The browser refused to copy"), timeout=1000)
