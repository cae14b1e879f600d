"""Takes the secrets out of a call that is to be copied.

One in the target becomes an environment variable. One in the arguments becomes a placeholder,
since a shell cannot put any text into JSON safely.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ferrule.core import redaction

_USER_INFO = re.compile(r"(?<=://)[^/?#\s]+(?=@)")
_URL_PASSWORD = re.compile(r"(://[^/:@\s]{0,200}:)[^/?#\s]{1,500}(?=@)")
_QUERY_PAIR = re.compile(r"(?<=[?&])([\w.-]{1,100})=[^&#\s]+")
# Such as --token=x, API_KEY=x or "Authorization: x".
_NAMED_VALUE = re.compile(r"([\w.-]{1,100})(=|: *(?!//))")


@dataclass(frozen=True)
class Variable:
    """An environment variable that stands for a secret."""

    name: str


# The pieces of one text.
Text = list[str | Variable]


class CallSecrets:
    """The secrets of one call. Give it the target first, so that it finds them in arguments too."""

    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        self.placeholders: list[str] = []

    @property
    def variables(self) -> list[str]:
        """The names of the variables, in order of first use."""
        return list(self._values)

    def variable(self, label: str, value: str, prefix: str = "MCP_") -> Variable:
        """A variable for a value. Another value with the same label gets another name."""
        stem = prefix + re.sub(r"\W+", "_", label, flags=re.ASCII).strip("_").upper()
        name, count = stem, 1
        while self._values.setdefault(name, value) != value:
            count += 1
            name = f"{stem}_{count}"
        return Variable(name)

    def environment(self, name: str, value: str) -> Variable:
        """A variable of the server's own, under its name if a shell can spell that."""
        if not (name.isascii() and name.isidentifier()):
            return self.variable(name, value)
        self._values[name] = value
        return Variable(name)

    def url(self, url: str) -> Text:
        """A URL without its user, its password and the values of its query."""
        place, mark, query = url.partition("#")[0].partition("?")
        text: Text = [place, mark]
        found = _USER_INFO.search(place)
        if found:
            login = self.variable("URL_LOGIN", found[0])
            text = [place[: found.start()], login, place[found.end() :], mark]
        for count, pair in enumerate(filter(None, query.split("&"))):
            name, equals, value = pair.partition("=") if "=" in pair else ("", "", pair)
            text.append(("&" if count else "") + name + equals)
            if value:
                text.append(self.variable(f"QUERY_{name}", value))
        return text

    def command(self, argv: Sequence[str], known: Sequence[str] = ()) -> list[Text]:
        """A command's words, without `known` secrets and those that an option's name reveals."""
        words: list[Text] = []
        option = ""
        for word in argv:
            if _is_secret(option) and not word.startswith("--"):
                words.append([self.variable(option, word)])
            else:
                words.append(self._word(word, known))
            option = word if re.fullmatch(r"--?[\w-]+", word) else ""
        return words

    def _word(self, word: str, known: Sequence[str]) -> Text:
        for found in _NAMED_VALUE.finditer(word):
            before, value = word[: found.end()], word[found.end() :]
            if "://" not in before and _is_secret(found[1]) and value:
                return [before, self.variable(found[1], value)]
        if "://" in word and not word.lstrip().startswith(("{", "[")):
            return self.url(word)
        holds_known = any(secret in word for secret in [*filter(None, known), *self._long_values()])
        if holds_known or redaction.value(word) != word:
            return [self.variable("ARGUMENT", word)]
        return [word]

    def arguments(self, value: Any, name: str = "") -> Any:
        """A JSON value with a placeholder for each secret. An empty value or a flag is none."""
        is_empty = value is None or isinstance(value, bool) or value == ""
        if redaction.is_secret_name(name) and not is_empty:
            return self._placeholder(name)
        if isinstance(value, dict):
            return {key: self.arguments(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.arguments(item) for item in value]
        return self._text(value) if isinstance(value, str) else value

    def _text(self, text: str) -> str:
        shown = str(redaction.value(text))  # It may be the text of JSON.
        if shown != text:
            text = shown.replace(redaction.HIDDEN, self._placeholder("secret"))
        for secret in self._long_values():
            if secret in text:
                text = text.replace(secret, self._placeholder("secret"))
        if "://" not in text:
            return text
        text = _URL_PASSWORD.sub(lambda found: found[1] + self._placeholder("password"), text)
        return _QUERY_PAIR.sub(self._query_pair, text)

    def _query_pair(self, found: re.Match[str]) -> str:
        name = found[1]
        return f"{name}={self._placeholder(name)}" if _is_secret(name) else found[0]

    def _placeholder(self, name: str) -> str:
        placeholder = f"<{name}>"
        if placeholder not in self.placeholders:
            self.placeholders.append(placeholder)
        return placeholder

    def _long_values(self) -> list[str]:
        """The secrets that could not be in other text by chance. A folder or a region is none."""
        values = [
            value.removeprefix("Bearer ")
            for name, value in self._values.items()
            if _is_secret(name) or name.startswith("MCP_URL_LOGIN")
        ]
        return [value for value in values if not redaction.may_be_a_word(value)]


def _is_secret(name: str) -> bool:
    is_key = re.search(r"(^|[-_])(key|auth|sig|signature)$", name, re.IGNORECASE)
    return bool(is_key) or redaction.is_secret_name(name.lstrip("-"))
