"""Finding the secrets that a server is given, in case it repeats one in a description."""

import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from ferrule.core import redaction

# A URL's password, and each name and value in a query or in an option such as --token=x.
_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_PAIR = re.compile(r"([\w-]{1,100})=([^&;\s]+)")
_FOLDER_VARIABLES = ("PWD", "OLDPWD")


def find(settings: Any) -> set[str]:
    """The secrets in some settings, given as JSON values, and in the environment variables."""
    variables = {name: text for name, text in os.environ.items() if name not in _FOLDER_VARIABLES}
    return {
        text for text in _search([settings, variables], "") if not redaction.may_be_a_word(text)
    }


def _search(value: Any, name: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _search(item, key)
    elif isinstance(value, list | tuple):
        option = ""
        for item in value:
            yield from _search(item, option)
            option = item if isinstance(item, str) and item.startswith("-") else ""
    elif isinstance(value, str):
        found = _PASSWORD.findall(value)
        found += [text for key, text in _PAIR.findall(value) if names_a_secret(key)]
        if names_a_secret(name):
            found.append(value.removeprefix("Bearer ").removeprefix("Basic ").strip())
        yield from found
        yield from map(unquote, found)


def names_a_secret(name: str) -> bool:
    """Whether a setting, an option or a variable with this name holds a secret."""
    is_key = re.search(r"(^|[-_])(key|auth)$", name, re.IGNORECASE)
    return bool(is_key or redaction.value({name: ""})[name])
