"""An App's page, as the server gives it."""

import base64
from dataclasses import dataclass

from ferrule.wire import apps
from ferrule.wire.errors import brief
from ferrule.wire.messages import Json


class NotAPage(Exception):
    """The resource that a tool names cannot be shown."""


@dataclass(frozen=True)
class Page:
    """The HTML, and the `_meta.ui` that came with it."""

    html: str
    settings: Json

    @classmethod
    def of(cls, result: Json, listing: Json | None = None) -> "Page":
        """The page in a result of `resources/read`. Raises `NotAPage` if it has none.

        `listing` is the resource's, and gives the settings if the result has none.
        """
        contents = result.get("contents")
        content = contents[0] if isinstance(contents, list) and contents else None
        if not isinstance(content, dict):
            raise NotAPage("The resource has no contents.")
        given = content.get("mimeType")
        if str(given).lower().replace(" ", "") != apps.MIME_TYPE:
            raise NotAPage(f"The mimeType must be {apps.MIME_TYPE!r}, not {brief(given)}.")
        return cls(_html(content), apps.settings_of(content) or apps.settings_of(listing or {}))

    def requested_access(self) -> list[str]:
        """The origins and the permissions that it asks for."""
        csp, permissions = self.settings.get("csp"), self.settings.get("permissions")
        lists = csp.values() if isinstance(csp, dict) else []
        origins = [str(origin) for one in lists if isinstance(one, list) for origin in one]
        names = list(permissions) if isinstance(permissions, dict) else []
        return list(dict.fromkeys(origins + names))


def _html(content: Json) -> str:
    if isinstance(content.get("text"), str):
        return str(content["text"]).removeprefix("\ufeff")
    try:
        return base64.b64decode(content["blob"]).decode("utf-8-sig")
    except (KeyError, TypeError, ValueError):
        raise NotAPage("The resource needs text, or a blob that is UTF-8 in base64.") from None
