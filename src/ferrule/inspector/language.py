"""The inspector's own texts, in the language of each browser page."""

import functools
import importlib
import pkgutil
import weakref
from typing import Any, Self

from nicegui import Client, context
from nicegui.slot import Slot

from ferrule.inspector import chinese

LANGUAGES = ("en", "zh")

_languages: weakref.WeakKeyDictionary[Client, str] = weakref.WeakKeyDictionary()


class Text(str):
    """A translated text that knows its English, so that it can be translated again in place."""

    english: str
    values: dict[str, Any]

    @classmethod
    def of(cls, english: str, values: dict[str, Any], language: str) -> Self:
        """Translate `english`, and fill in its `{fields}`."""
        template = translations().get(english, english) if language == "zh" else english
        filled = {
            name: value.to(language) if isinstance(value, Text) else value
            for name, value in values.items()
        }
        text = cls(template.format(**filled) if values else template)
        text.english = english
        text.values = values
        return text

    def to(self, language: str) -> Self:
        """The same text in a language."""
        return self.of(self.english, self.values, language)


def t(english: str, /, **values: Any) -> str:
    """A text of ours, in the language of the current page. Outside a page it is in English.

    Give the result whole to an element, as its text or as the value of a prop. Only then does it
    follow a change of language. A value may be the result of another `t`.
    """
    return Text.of(english, values, current_language())


def current_language() -> str:
    """The language of the page that is being built or updated."""
    if not Slot.get_stack():
        return "en"
    return _languages.get(context.client, "en")


def set_language(language: str) -> None:
    """Choose the language for the current page's later texts."""
    _languages[context.client] = language


def preferred_language(accept_language: str) -> str:
    """The first of our languages in a browser's Accept-Language header."""
    for entry in accept_language.lower().split(","):
        language = entry.partition(";")[0].partition("-")[0].strip()
        if language in LANGUAGES:
            return language
    return "en"


@functools.cache
def translations() -> dict[str, str]:
    """The Chinese for each English text, from all areas."""
    merged: dict[str, str] = {}
    for module in pkgutil.iter_modules(chinese.__path__):
        merged |= importlib.import_module(f"{chinese.__name__}.{module.name}").TEXTS
    return merged
