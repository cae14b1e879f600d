"""The browser's own text box and list of options, which are light enough for a large form."""

import json
from collections.abc import Callable

from nicegui import ui
from nicegui.elements.mixins.text_element import TextElement
from nicegui.events import GenericEventArguments

from ferrule.inspector.language import t
from ferrule.inspector.views.widgets import box, text, with_props

_MOST_BYTES = 990_000

# The page's socket takes messages of up to 1 MB, and NiceGUI encodes an argument twice.
# After a longer text, the box goes back to the text that it had.
_SEND_TEXT = f"""({{target}}) => {{
    const size = new Blob([JSON.stringify(JSON.stringify(target.value))]).size;
    if (size <= {_MOST_BYTES}) return emit(target.value);
    target.value = target.defaultValue;
    emit(false);
}}"""


def text_box(content: str, label: str, on_change: Callable[[str], object]) -> TextElement:
    """A box that grows with its text.

    The text is its content, not its `value`. So an update of the page cannot undo a later key.
    """
    element = text(content, "f-input f-text-box", "textarea")
    with_props(element, aria_label=label, rows=_rows(content), spellcheck=False)

    def on_input(event: GenericEventArguments) -> None:
        if not isinstance(event.args, str):
            ui.notify(t("A field holds at most about 1 MB. The last edit was undone."))
            return
        element.text = event.args
        element.props["rows"] = _rows(event.args)
        on_change(event.args)

    return element.on("input", on_input, js_handler=_SEND_TEXT)


def set_text(element: TextElement, content: str) -> None:
    """Replace a box's text, as if the user had typed it."""
    ui.run_javascript(
        f"{{const box = getHtmlElement({element.id}); box.value = {json.dumps(content)};"
        "box.dispatchEvent(new Event('input')); box.focus();}"
    )


class Options:
    """A list to choose from. A label's key is its index, or None for "not sent"."""

    def __init__(
        self,
        labels: dict[int | None, str],
        selected: int | None,
        label: str,
        on_change: Callable[[int | None], object],
    ) -> None:
        keys = {str(key): key for key in labels}
        with with_props(box("f-input f-options", "select"), aria_label=label) as self.element:
            for key, content in labels.items():
                with_props(text(content, tag="option"), value=str(key))
        self.show(selected)

        def on_select(event: GenericEventArguments) -> None:
            self.show(keys[event.args])
            on_change(keys[event.args])

        self.element.on("change", on_select, js_handler="({target}) => emit(target.value)")

    def show(self, selected: int | None) -> None:
        """Show an option as the chosen one."""
        with_props(self.element, value=str(selected), data_absent=selected is None)


def focus_in(element: ui.element) -> None:
    """Move the focus to an element's first control, once that is on the page."""
    control = f"getHtmlElement({element.id})?.querySelector('textarea, select, button')"
    ui.run_javascript(f"setTimeout(() => {control}?.focus())")


def _rows(content: str) -> int:
    """For a browser that cannot size the box by itself."""
    return min(content.count("\n") + 1, 16)
