"""What stands for each secret in a command, a URL or a copied call.

One in the target becomes an environment variable. One in the arguments becomes a placeholder,
since a shell cannot put any text into JSON safely.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from ferrule.core import redaction
from ferrule.pins.secrets import names_a_secret
from ferrule.replay.rules import Place
from ferrule.replay.secrets import hide, is_named_secret, replace_secrets

_USER_INFO = re.compile(r"(?<=://)[^/?#\s]+(?=@)")
_HEADER_OPTIONS = ("-H", "--header")
# A header, or an environment variable as `env` and `docker run --env=` take it.
_ASSIGNMENT = re.compile(r"(--header|(?:--env=)?[A-Z][A-Z0-9_]*)=(.+)", re.DOTALL)
# Such as --token=x, API_KEY=x or "Authorization: x".
_NAMED_VALUE = re.compile(r"([\w.-]{1,100})(=|: *(?!//))")


@dataclass(frozen=True)
class Variable:
    """An environment variable that stands for a secret."""

    name: str


# The pieces of one text.
Text = list[str | Variable]


class CallSecrets:
    """The secrets of one call. Those that are `known` are taken out wherever they stand."""

    def __init__(self, known: Collection[str]) -> None:
        self._known = known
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
        text: Text = []
        found = _USER_INFO.search(place)
        if found:
            text += self._unless_secret(place[: found.start()])
            text.append(self.variable("URL_LOGIN", found[0]))
            place = place[found.end() :]
        text += [*self._unless_secret(place, "URL"), mark]
        for count, pair in enumerate(filter(None, query.split("&"))):
            name, equals, value = pair.partition("=") if "=" in pair else ("", "", pair)
            text.append(("&" if count else "") + name + equals)
            if value:
                text.append(self.variable(f"QUERY_{name}", value))
        return text

    def command(self, argv: Sequence[str]) -> list[Text]:
        """A command's words, without secrets, headers and the values of environment variables."""
        words: list[Text] = []
        option = ""
        for word in argv:
            is_value = not word.startswith("--")
            if is_value and (option in _HEADER_OPTIONS or names_a_secret(option.lstrip("-"))):
                words.append([self.variable(option, word)])
            else:
                words.append(self._word(word))
            option = word if re.fullmatch(r"--?[\w-]+", word) else ""
        return words

    def _word(self, word: str) -> Text:
        assignment = _ASSIGNMENT.fullmatch(word)
        if assignment:
            return [f"{assignment[1]}=", self.variable(assignment[1], assignment[2])]
        for found in _NAMED_VALUE.finditer(word):
            before, value = word[: found.end()], word[found.end() :]
            if "://" not in before and names_a_secret(found[1].lstrip("-")) and value:
                return [*self._unless_secret(before), self.variable(found[1], value)]
        if "://" in word and not word.lstrip().startswith(("{", "[")):
            return self.url(word)
        return self._unless_secret(word)

    def _unless_secret(self, text: str, label: str = "ARGUMENT") -> Text:
        return [text if hide(text, self._known) == text else self.variable(label, text)]

    def arguments(self, value: Any) -> Any:
        """A JSON value with a placeholder for each secret."""
        return replace_secrets(value, self._known, self._stand_in)

    def _stand_in(self, secret: Any, place: Place) -> str:
        if is_named_secret(secret, place):
            return self._placeholder(str(place[-1]))
        shown: str = hide(secret, self._known)
        return shown.replace(redaction.HIDDEN, self._placeholder("secret"))

    def _placeholder(self, name: str) -> str:
        placeholder = f"<{name}>"
        if placeholder not in self.placeholders:
            self.placeholders.append(placeholder)
        return placeholder
