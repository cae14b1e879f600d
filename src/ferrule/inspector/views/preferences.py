"""A page's language and theme."""

import json
from typing import Any

from fastapi import Request
from nicegui import context, ui

from ferrule.inspector import language
from ferrule.inspector.language import Text, t
from ferrule.inspector.views.widgets import button, icon_button, with_props

# For each theme: whether it is dark, its icon, and the theme that comes next.
_THEMES = {
    "system": (None, "contrast", "light"),
    "light": (False, "light_mode", "dark"),
    "dark": (True, "dark_mode", "system"),
}
# For each language: its tag in HTML, the other language, and the name of that one.
_LANGUAGES = {"en": ("en", "zh", "中文"), "zh": ("zh-CN", "en", "English")}
_YEAR_SECONDS = 365 * 24 * 3600


class Preferences:
    """Starts from the last choice in this browser, or else from the browser's own settings."""

    def __init__(self, request: Request) -> None:
        saved = request.cookies.get("ferrule_language", "")
        accepted = request.headers.get("accept-language", "")
        language.set_language(language.preferred_language(f"{saved},{accepted}"))
        theme = request.cookies.get("ferrule_theme", "")
        self._theme = theme if theme in _THEMES else "system"
        self._dark_mode = ui.dark_mode(_THEMES[self._theme][0])

    def buttons(self) -> None:
        """The two switches."""
        self._language_button = button("", self._next_language).props("flat").classes("f-muted")
        self._theme_button = icon_button("contrast", "", self._next_theme)
        self._show_language()
        self._show_theme()

    def _next_language(self) -> None:
        chosen = _LANGUAGES[language.current_language()][1]
        language.set_language(chosen)
        for element in list(context.client.elements.values()):
            _translate(element, chosen)
        self._show_language()
        _remember("ferrule_language", chosen)

    def _next_theme(self) -> None:
        self._theme = _THEMES[self._theme][2]
        self._show_theme()
        _remember("ferrule_theme", self._theme)

    def _show_language(self) -> None:
        tag, _, other_name = _LANGUAGES[language.current_language()]
        self._language_button.text = other_name
        ui.run_javascript(f"document.documentElement.lang = {json.dumps(tag)}")

    def _show_theme(self) -> None:
        labels = {
            "system": t("Theme: system"),
            "light": t("Theme: light"),
            "dark": t("Theme: dark"),
        }
        self._dark_mode.value, self._theme_button.icon, _ = _THEMES[self._theme]
        with_props(self._theme_button, title=labels[self._theme], aria_label=labels[self._theme])


def _remember(name: str, value: str) -> None:
    # A cookie, unlike local storage, is still there when the next run has another port.
    cookie = f"{name}={value}; path=/; max-age={_YEAR_SECONDS}; samesite=strict"
    ui.run_javascript(f"document.cookie = {json.dumps(cookie)}")


def _translate(element: ui.element, chosen: str) -> None:
    """Translate an element where it stands. Nothing is built again, so nothing typed is lost."""
    content = getattr(element, "text", None)
    if isinstance(content, Text):
        element.text = content.to(chosen)  # type: ignore[attr-defined]
    if isinstance(element, ui.select | ui.toggle | ui.radio) and _has_text(element.options):
        element.set_options(_translated(element.options, chosen))
    for name, value in list(element.props.items()):
        if _has_text(value):
            element.props[name] = _translated(value, chosen)


def _has_text(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_has_text, value.values()))
    if isinstance(value, list):
        return any(map(_has_text, value))
    return isinstance(value, Text)


def _translated(value: Any, chosen: str) -> Any:
    if isinstance(value, dict):
        return {key: _translated(item, chosen) for key, item in value.items()}
    if isinstance(value, list):
        return [_translated(item, chosen) for item in value]
    return value.to(chosen) if isinstance(value, Text) else value
