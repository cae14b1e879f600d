"""From a tool's arguments to one HTTP request."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, unquote

from yarl import URL

from ferrule.core.errors import ToolError
from ferrule.sources.apis import styles
from ferrule.sources.apis.document import mapping
from ferrule.sources.apis.inputs import PLACEHOLDER, Argument, Inputs, cookie_names
from ferrule.sources.apis.settings import Api
from ferrule.sources.apis.styles import percent_encoded
from ferrule.wire.errors import brief
from ferrule.wire.messages import Json

# Java servers drop what follows a semicolon before they route.
_EMPTY_OR_DOTS = re.compile(r"\.{0,2}(;|$)")
_DOT_SEGMENT = re.compile(r"/\.{1,2}(;|/|$)")
# RFC 3986 allows these in a path. A server may route `$batch`, and not `%24batch`.
_PATH_PUNCTUATION = "/:@!$&'()*+,;="
# RFC 6265 allows these in a cookie's value, and few servers decode them.
_COOKIE_PUNCTUATION = "!#$%&'()*+/:<=>?@[]^`{|}"


@dataclass
class Request:
    """What the arguments of one call come to. It has no configured header yet."""

    method: str
    url: URL
    headers: dict[str, str] = field(default_factory=dict)
    cookies: list[str] = field(default_factory=list)
    body: bytes | None = None


class Template:
    """Makes the requests of one operation."""

    def __init__(self, method: str, inputs: Inputs, base: URL, settings: Api) -> None:
        self._method = method
        self._inputs = inputs
        self._settings = settings
        self._start = str(base.with_path("/").with_query(None)).removesuffix("/")
        self._base_path = base.raw_path.rstrip("/")
        # Text at the even places, and the names of parameters between.
        self._pieces = PLACEHOLDER.split(inputs.path)
        self._pieces[::2] = [
            styles.keeping_escapes(text, _PATH_PUNCTUATION) for text in self._pieces[::2]
        ]
        in_path = dict(parse_qsl(inputs.query_in_path, keep_blank_values=True))
        fixed = {**in_path, **base.query, **settings.query}
        self._fixed_query = [
            f"{percent_encoded(name)}={percent_encoded(value)}" for name, value in fixed.items()
        ]
        self._fixed_names = {"query": set(map(str.lower, fixed)), "cookie": cookie_names(settings)}
        for one in inputs.arguments.values():
            if one.place == "query" and one.name.lower() in self._fixed_names["query"]:
                inputs.lost.add(f"the value given for {one.name!r}, since the URL already has one")

    def fill(self, arguments: Json) -> Request:
        """The request for a call. Raises ToolError for a value that cannot go in its place."""
        segments, query, headers, cookies, content = {}, [], {}, [], {}
        for key, value in arguments.items():
            argument = self._inputs.arguments[key]
            place, style = argument.place, argument.style
            if value is None and not (place == "body" and argument.is_required):
                if argument.is_required:
                    raise ToolError(f"{key} is required, and cannot be null.")
            elif place == "path":
                segments[argument.name] = self._segment(key, argument, value)
            elif place == "query":
                pairs = self._pairs(key, argument, value, style.escape_in_query)
                query += [f"{percent_encoded(name)}={text}" for name, text in pairs]
            elif place == "header":
                _one_line(key, value)
                headers[argument.name] = style.expand(argument.name, value, str)
            elif place == "cookie":
                pairs = self._pairs(key, argument, value, _escape_in_cookie)
                cookies += [f"{percent_encoded(name, '$!*')}={text}" for name, text in pairs]
            elif place == "body" or value:
                content[place] = value
        request = Request(self._method, self._url(segments, query), headers, cookies)
        if content:
            headers["Content-Type"], request.body = self._body(content)
        return request

    def _url(self, segments: dict[str, str], query: list[str]) -> URL:
        pieces = list(self._pieces)
        pieces[1::2] = [segments[name] for name in pieces[1::2]]
        path = "".join(pieces)
        if segments and _DOT_SEGMENT.search(unquote(path)):
            raise ToolError("The path arguments must not make a segment of only dots.")
        whole_query = "&".join([*query, *self._fixed_query])
        address = f"{self._start}{self._base_path}{path}"
        return URL(f"{address}?{whole_query}" if whole_query else address, encoded=True)

    def _segment(self, key: str, argument: Argument, value: Any) -> str:
        # Servers decode %2F before they route, so encoding a slash would not contain it.
        plain = unquote(_one_line(key, value))
        may_have_slashes = isinstance(value, str) and argument.name in self._settings.allow_slashes
        if may_have_slashes:
            if "\\" in plain or any(map(_EMPTY_OR_DOTS.match, plain.split("/"))):
                raise ToolError(
                    f"{key} must be a relative path, with no backslash, and no part that is "
                    "empty or only dots."
                )
        elif "/" in plain or "\\" in plain or _EMPTY_OR_DOTS.match(plain):
            hint = " The operator can list it in allow_slashes." if "/" in plain else ""
            raise ToolError(
                f"{key} must be one path segment. It cannot be empty, be only dots, or have a "
                f"slash.{hint}"
            )
        safe = "" if isinstance(value, list | dict) else ","
        if may_have_slashes and not self._settings.encode_slashes:
            safe += "/"
        return argument.style.expand(argument.name, value, partial(percent_encoded, safe=safe))

    def _pairs(
        self, key: str, argument: Argument, value: Any, escape: styles.Escape
    ) -> Iterator[tuple[str, str]]:
        """An object's keys can become names, and must not pass for other parameters."""
        for name, text in argument.style.pairs(argument.name, value, escape):
            if self._is_fixed(argument, name):
                continue
            if name != argument.name and self._is_another(argument, name):
                raise ToolError(f"{key} must not hold {brief(name)}, which is another argument.")
            yield name, text

    def _is_fixed(self, argument: Argument, name: str) -> bool:
        fixed = self._fixed_names[argument.place]
        # Many servers add tenant[] to tenant. But the description may declare tenant[id] itself.
        is_from_key = _stem(name) != _stem(argument.name)
        return name.lower() in fixed or (is_from_key and _stem(name) in fixed)

    def _is_another(self, argument: Argument, name: str) -> bool:
        if name in mapping(argument.shape.keywords, "properties"):
            return False
        others = self._inputs.arguments.values()
        return any(one.place == argument.place and one.name == name for one in others)

    def _body(self, content: Json) -> tuple[str, bytes]:
        inputs = self._inputs
        if inputs.fixed_fields and isinstance(content.get("body"), dict):
            pairs = content["body"].items()
            kept = {name: one for name, one in pairs if _stem(name) not in inputs.fixed_fields}
            content = content | {"body": kept}
        if inputs.upload_form and "files" in content:
            fields = content.get("body") or {}
            if not isinstance(fields, dict):
                raise ToolError("The body must be an object when there are files.")
            for name in content["files"].keys() - inputs.upload_form.files.keys():
                known = ", ".join(inputs.upload_form.files)
                raise ToolError(f"There is no file {brief(name)}. The files are: {known}.")
            return inputs.upload_form.encode(fields | content["files"])
        assert inputs.body
        return inputs.body.encode(content["body"])


def _stem(name: str) -> str:
    return name.partition("[")[0].strip().lower()


def _one_line(key: str, value: Any) -> str:
    """All the text in a value. Raises ToolError if it has a control character."""
    text = styles.SIMPLE.expand(key, value, str)
    if not styles.is_one_line(text):
        raise ToolError(f"{key} must be one line of plain text.")
    return text


def _escape_in_cookie(text: str) -> str:
    return percent_encoded(text, _COOKIE_PUNCTUATION)
