"""The header and the tabs, which every page has."""

from fastapi import Request
from nicegui import ui

from ferrule.inspector.language import t
from ferrule.inspector.views.preferences import Preferences
from ferrule.inspector.views.widgets import box, on_show_tab, text, with_props

ui.button.default_props("no-caps no-wrap unelevated :ripple=false")
for _field in (ui.input, ui.number, ui.select, ui.textarea):
    _field.default_props("dense outlined hide-bottom-space")
ui.select.default_props("options-dense")
ui.checkbox.default_props("dense size=xs")


class Frame:
    """Builds the header. `status` is its place for the target and the connection."""

    def __init__(self, request: Request) -> None:
        preferences = Preferences(request)
        self._tabs: dict[str, tuple[ui.element, ui.element]] = {}
        with box("f-header", "header"):
            text("Ferrule", "f-brand", "h1")
            self._tab_list = with_props(box("f-tabs"), role="tablist", aria_label=t("Views"))
            box("f-grow")
            self.status = box("f-row")
            box("f-divider")
            preferences.buttons()
        with box("f-banner f-banner-failed f-stopped").props("role=alert"):
            text(t("The inspector does not answer."), "f-strong")
            text(t("If you stopped it, run ferrule inspect again, and open the new link."))
        on_show_tab(self.show)

    def tab(self, name: str, label: str) -> ui.element:
        """Add a tab, and return its panel. A hidden panel keeps all that is in it."""
        key = str(len(self._tabs) + 1)
        with self._tab_list:
            tab = text(label, "f-tab", "button").on("click", lambda: self.show(name), [])
        panel = box("f-panel")
        hint = t("Shortcut: {key}", key=key)
        with_props(tab, role="tab", title=hint, aria_keyshortcuts=key, aria_controls=panel.html_id)
        with_props(panel, role="tabpanel", aria_labelledby=tab.html_id, data_tab=name)
        self._tabs[name] = tab, panel
        self.show(next(iter(self._tabs)))
        return panel

    def show(self, name: str) -> None:
        """Show one tab's panel."""
        for other, (tab, panel) in self._tabs.items():
            is_shown = other == name
            with_props(tab, aria_selected=is_shown, tabindex=0 if is_shown else -1)
            panel.set_visibility(is_shown)
