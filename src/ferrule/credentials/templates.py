"""Settings whose values hold placeholders, such as `X-User = "{name}"`."""

import re
from collections.abc import Collection, Iterable, Mapping
from urllib.parse import quote

from ferrule.core.caller import Caller

CALLER_FIELDS = ("name", "tenant", "roles")
SECRET = "secret"

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
_OF_THE_PROTOCOL = re.compile(
    r"mcp-.*|content-.*|host|accept|connection|transfer-encoding|last-event-id", re.IGNORECASE
)
# These would end a value within a header, or make two names look the same.
_DELIMITERS = frozenset('%,;"\\')


def check_values(setting: str, templates: Mapping[str, str], fields: Collection[str]) -> None:
    """Raise ValueError for a placeholder that is not one of `fields`."""
    for name, template in templates.items():
        for field in _PLACEHOLDER.findall(template):
            if field not in fields:
                known = ", ".join(f"{{{one}}}" for one in fields)
                raise ValueError(f"{setting}.{name} has {{{field}}}. It can use only {known}")


def check_headers(setting: str, templates: Mapping[str, str], fields: Collection[str]) -> None:
    """The same, and also for what cannot be sent as a header."""
    for name, template in templates.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError(
                f"{setting} has {name!r}, which is not a valid header name. "
                "Use ASCII letters, digits and hyphens"
            )
        if _OF_THE_PROTOCOL.fullmatch(name):
            raise ValueError(
                f"{setting}.{name} is a header that HTTP or MCP sets. Use another name"
            )
        if not template.isprintable():
            raise ValueError(f"{setting}.{name} has a line break or control character. Remove it")
    check_values(setting, templates, fields)


def check_apart(of_caller: Iterable[str], personal: Iterable[str]) -> None:
    """Raise ValueError if `caller_headers` and `personal.headers` set the same header."""
    for name in set(map(str.lower, of_caller)) & set(map(str.lower, personal)):
        raise ValueError(f"caller_headers and personal.headers both set {name}. Remove one")


def caller_headers(templates: Mapping[str, str], caller: Caller) -> dict[str, str | None]:
    """A header that needs something which the caller lacks is None, and must not be sent."""
    values = {
        "name": _header_text(caller.name or ""),
        "tenant": _header_text(caller.tenant or ""),
        "roles": ",".join(map(_header_text, caller.roles)),
    }
    headers: dict[str, str | None] = {}
    for name, template in templates.items():
        is_known = all(values[field] for field in _PLACEHOLDER.findall(template))
        headers[name] = _fill(template, values) if is_known else None
    return headers


def has_secret(templates: Mapping[str, str]) -> bool:
    """Whether any of them has a place for a caller's secret."""
    return any(SECRET in _PLACEHOLDER.findall(template) for template in templates.values())


def with_secret(templates: Mapping[str, str], secret: str) -> dict[str, str]:
    """Headers or environment variables that hold a caller's secret."""
    return {name: _fill(template, {SECRET: secret}) for name, template in templates.items()}


def _fill(template: str, values: Mapping[str, str]) -> str:
    """Replace the placeholders in one pass, so that a value is never read as one."""
    return _PLACEHOLDER.sub(lambda found: values[found[1]], template)


def _header_text(text: str) -> str:
    """Text as it is, but for the characters that could change a header's meaning."""
    escaped = "".join(
        quote(one, errors="surrogatepass") if one in _DELIMITERS or not one.isprintable() else one
        for one in text
    )
    return re.sub(r"^ | $", "%20", escaped)  # A receiver trims them.
