"""Dialogs that wait for the user."""

import contextlib
from collections.abc import Iterator

from nicegui import ui

from ferrule.inspector.language import t
from ferrule.inspector.views.widgets import box, button, text, with_props


@contextlib.contextmanager
def dialog(title: str) -> Iterator[ui.dialog]:
    """Build a dialog's content in this block, then await the dialog. It is deleted as it closes."""
    with ui.dialog().props("transition-duration=0") as element, box("q-card f-column f-dialog"):
        with_props(element, aria_label=title)
        text(title, "f-state-title f-prose", "h2")
        yield element
    element.on("hide", element.delete, [])


async def confirm(title: str, explanation: str, details: str, action: str) -> bool:
    """Whether the user chose `action`. The focus starts on Cancel."""
    with dialog(title) as element:
        text(explanation, "f-muted", "p")
        text(details, "f-code f-dialog-details", "pre")
        with box("f-row f-dialog-actions"):
            button(t("Cancel"), element.close).props("autofocus")
            button(action, lambda: element.submit(True), primary=True)
    return bool(await element)
