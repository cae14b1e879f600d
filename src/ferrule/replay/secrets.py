"""Keeping secrets out of the file. What must be sent again comes from an environment variable."""

import dataclasses
import json
import os
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from anyascii import anyascii

from ferrule.client import targets
from ferrule.core import redaction
from ferrule.core.errors import SetupError
from ferrule.pins import secrets as setting_secrets
from ferrule.replay.rules import Place

VARIABLE = "$env"

_URL_USER = re.compile(r"(?<=://)[^/?#\s:@\"]*:[^/?#\s\"]+(?=@)")
_URL_PARAMETER = re.compile(r"(?<=[?&])([\w.-]{1,100})=([^&#\s\"]+)")
_KEY_PARAMETER = re.compile(r"(^|[-_])(key|sig|signature)$", re.IGNORECASE)
# A shorter secret would match in most texts.
_SHORTEST = 4


def of_connection(target: targets.Resolved, auth: object) -> set[str]:
    """The secrets that a server is given, since it may repeat them in a result."""
    settings: list[Any] = [{"token": auth}, {"secret": getattr(auth, "client_secret", None)}]
    if isinstance(target, targets.Remote):
        headers = [one for name, one in target.headers.items() if redaction.is_secret_header(name)]
        settings += [target.url, *({"token": one} for one in headers)]
    if isinstance(target, targets.Command):
        values = [one for one in target.env.values() if not os.path.exists(one)]
        settings += [list(target.argv), dict(target.env), *({"token": one} for one in values)]
    return setting_secrets.find(settings)


def hidden_in_stderr(target: targets.Resolved, known: Collection[str]) -> targets.Resolved:
    """The same target. If it is a command, its stderr is shown without these secrets."""
    if not isinstance(target, targets.Command):
        return target
    longest_first = sorted((one for one in known if len(one) >= _SHORTEST), key=len, reverse=True)
    return dataclasses.replace(target, secrets=[*target.secrets, *longest_first])


def hide(value: Any, known: Collection[str]) -> Any:
    """A copy of a reply without the secrets that are known, or that names and URLs give away."""
    return hide_in_texts(redaction.value(value), known)


def hide_in_texts(value: Any, known: Collection[str]) -> Any:
    """A copy of a text or other JSON value, without the known secrets and those in its URLs."""
    lines = {line for secret in known for line in secret.splitlines()}
    longest_first = sorted(lines, key=lambda line: (-len(line), line))
    return _hide_in_texts(value, longest_first)


def replace_secrets(
    value: Any, known: Collection[str], replace: Callable[[Any, Place], Any], place: Place = ()
) -> Any:
    """A copy of what was sent. `replace` gets each secret and its place, and gives its stand-in.

    A secret is a value under a secret's name, unless it is empty or a flag. It is also a whole
    text in which `hide` finds one.
    """
    if is_named_secret(value, place):
        return replace(value, place)
    if isinstance(value, dict):
        return {
            key: replace_secrets(item, known, replace, (*place, key)) for key, item in value.items()
        }
    if isinstance(value, list):
        return [
            replace_secrets(item, known, replace, (*place, index))
            for index, item in enumerate(value)
        ]
    if isinstance(value, str) and hide(value, known) != value:
        return replace(value, place)
    return value


def is_named_secret(value: Any, place: Place) -> bool:
    """Whether a value is a secret because of the key that it is under."""
    key = place[-1] if place else None
    if not isinstance(key, str) or not redaction.is_secret_name(key):
        return False
    return not isinstance(value, bool) and value not in (None, "", [], {})


def to_variables(value: Any, name: str, known: Collection[str], found: dict[str, str]) -> Any:
    """A copy of what was sent, with a variable in place of each secret. `found` gets their values.

    A variable is named after `name` and the keys that lead to the secret.
    """

    def to_variable(secret: Any, place: Place) -> dict[str, Any]:
        return variable(secret, "_".join([name, *map(str, place)]), found)

    return replace_secrets(value, known, to_variable)


def variable(value: Any, name: str, found: dict[str, str]) -> dict[str, Any]:
    """What stands in the file for a secret value."""
    words = re.findall(r"[A-Z0-9]+", anyascii(name).upper())
    stem = "_".join(["REPLAY", *words])
    variable, number = stem, 1
    while variable in found:
        number += 1
        variable = f"{stem}_{number}"
    if isinstance(value, str):
        found[variable] = value
        return {VARIABLE: variable}
    found[variable] = json.dumps(value, ensure_ascii=False)
    return {VARIABLE: variable, "json": True}


def from_variables(value: Any, remembered: dict[str, str], used: set[str]) -> Any:
    """A copy with each variable's value, which is added to `used`.

    Raises SetupError for a variable that is neither remembered nor set.
    """
    if isinstance(value, list):
        return [from_variables(item, remembered, used) for item in value]
    if not isinstance(value, dict):
        return value
    name = value.get(VARIABLE)
    if not isinstance(name, str):
        return {key: from_variables(item, remembered, used) for key, item in value.items()}
    text = remembered.get(name) or os.environ.get(name)
    if not text:
        like = f" Its value has the form {value['like']}" if "like" in value else ""
        fix = f"Set the environment variable {name}.{like}"
        raise SetupError(f"needs a secret that the file does not hold. {fix}")
    try:
        secret = json.loads(text) if value.get("json") else text
    except (ValueError, RecursionError):
        raise SetupError(
            f"needs JSON in the environment variable {name}. Check its value."
        ) from None
    used.update([text, *_texts(secret)])
    return secret


def variables_in(value: Any) -> Iterator[str]:
    """The names of the variables that a saved value uses."""
    if isinstance(value, dict) and isinstance(value.get(VARIABLE), str):
        yield value[VARIABLE]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from variables_in(item)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _hide_in_texts(value: Any, known: Collection[str]) -> Any:
    if isinstance(value, dict):
        # A password such as "content" must not rename the protocol's own keys.
        unusual = [secret for secret in known if not redaction.may_be_a_word(secret)]
        return {
            _hide_in_text(key, unusual): _hide_in_texts(item, known) for key, item in value.items()
        }
    if isinstance(value, list):
        return [_hide_in_texts(item, known) for item in value]
    return _hide_in_text(value, known) if isinstance(value, str) else value


def _hide_in_text(text: str, known: Collection[str]) -> str:
    for secret in known:
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, redaction.HIDDEN)
    if "://" in text:
        text = _URL_PARAMETER.sub(_hide_parameter, _URL_USER.sub(redaction.HIDDEN, text))
    return text


def _hide_parameter(found: re.Match[str]) -> str:
    is_secret = redaction.is_secret_name(found[1]) or _KEY_PARAMETER.search(found[1])
    return f"{found[1]}={redaction.HIDDEN}" if is_secret else found[0]
