"""Shows something long one page at a time."""

from collections.abc import Callable

from nicegui import ui
from nicegui.events import GenericEventArguments

from ferrule.inspector.language import t
from ferrule.inspector.views.widgets import box, icon_button, text, with_props


class Pager:
    """Buttons that choose a page, and call `show` with its index. One page needs none."""

    def __init__(self, count: int, show: Callable[[int], None]) -> None:
        self._count = count
        self._show = show
        self._page = 0
        self._field: ui.element | None = None
        if count < 2:
            return
        with box("f-row result-pager"):
            icon_button("first_page", t("First page"), lambda: self.go(0))
            icon_button("chevron_left", t("Previous page"), lambda: self.go(self._page - 1))
            self._field = with_props(box("f-input", "input"), value="1", aria_label=t("Page"))
            self._field.on("change", self._typed, js_handler="(event) => emit(event.target.value)")
            text(f"/ {count:,}", "f-muted")
            icon_button("chevron_right", t("Next page"), lambda: self.go(self._page + 1))
            icon_button("last_page", t("Last page"), lambda: self.go(count - 1))

    def go(self, page: int) -> None:
        """Show a page, or the nearest one that exists."""
        self._page = max(0, min(page, self._count - 1))
        if self._field:
            self._field.props["value"] = str(self._page + 1)
            self._field.update()
        self._show(self._page)

    def _typed(self, event: GenericEventArguments) -> None:
        typed = str(event.args).replace(",", "").strip()[:12]
        self.go(int(typed) - 1 if typed.isdecimal() else self._page)
