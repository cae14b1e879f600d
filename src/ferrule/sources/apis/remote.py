"""A description at a URL: fetching it, its last good copy, and which address it may name."""

import asyncio
import hashlib
import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs
from yarl import URL

from ferrule.client.errors import TransportError
from ferrule.client.transports import web
from ferrule.core import files, redaction
from ferrule.core.errors import SetupError
from ferrule.sources.apis.connections import ACCEPT, new_client, without_second_login
from ferrule.sources.apis.settings import Api

log = logging.getLogger("ferrule")

_LARGEST_MIB = 64
# With a copy at hand, a silent server delays the start by no more than this.
_SECONDS_WITH_COPY = 10
_FORMAT = 1


def fetch(settings: Api) -> bytes:
    """The description's bytes. It blocks, and works in any thread. Raises SetupError."""
    timeout = settings.timeout
    if copy_path(settings).is_file():
        timeout = min(timeout, _SECONDS_WITH_COPY)
    # In a thread of its own, because this one may already run an event loop.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, _fetch(settings, timeout)).result()


def copy_path(settings: Api) -> Path:
    """Where the last good copy is kept, exactly as it came."""
    digest = hashlib.sha256(settings.spec.encode()).hexdigest()[:32]
    return platformdirs.user_state_path("ferrule", appauthor=False) / "apis" / f"{digest}.{_FORMAT}"


def keep(name: str, settings: Api, data: bytes) -> None:
    """Save a description that has proved usable."""
    path = copy_path(settings)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        files.replace(path, data, 0o600)
    except OSError as error:
        log.warning(
            "%s: cannot keep a copy of the description in %s (%s), so a later start needs its URL",
            name,
            path.parent,
            error.strerror,
        )


def address_on_same_host(spec: URL, servers: list[str]) -> URL | None:
    """The first of a description's addresses that is where the description itself came from.

    Only its path is used. A server behind a proxy often takes itself for plain HTTP.
    """
    for server in servers:
        try:
            url = spec.join(URL(server))
            is_default = url.is_default_port() and spec.is_default_port()
            if url.host == spec.host and (url.port == spec.port or is_default):
                return spec.origin().with_path(url.raw_path, encoded=True)
        except ValueError:
            continue
    return None


async def _fetch(settings: Api, timeout: float) -> bytes:
    url = web.parse_url(settings.spec)
    base = web.parse_url(settings.base_url) if settings.base_url else None
    is_the_api = base is not None and _origin(base) == _origin(url)
    client = new_client()
    try:
        async with asyncio.timeout(timeout):
            response, data = await _get(client, url, settings if is_the_api else None)
            # Without base_url, this host is not yet known to be the API's. So it has to ask.
            if base is None and response.status in (401, 403):
                response, data = await _get(client, url, settings)
    except TimeoutError:
        raise SetupError(f"{web.shown(url)} did not answer within {timeout:g} s.") from None
    except TransportError as error:
        raise SetupError(str(error)) from None
    finally:
        await client.close()
    if response.status != 200:
        raise SetupError(f"{web.shown(url)} answered HTTP {response.status}. {_fix(response)}")
    if len(data) > _LARGEST_MIB * 2**20:
        raise SetupError(f"{web.shown(url)} is larger than {_LARGEST_MIB} MiB. Check the URL.")
    return data


async def _get(client: web.Web, url: URL, credentials: Api | None) -> tuple[web.Response, bytes]:
    headers = {"Accept": ACCEPT}
    if credentials:
        url, headers = url.update_query(credentials.query), credentials.headers | headers
    url = without_second_login(url, headers)
    async with await client.open("GET", url, headers, None) as response:
        return response, await web.read(response, _LARGEST_MIB * 2**20)


def _origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.host, url.port


def _fix(response: web.Response) -> str:
    if "Location" in response.headers:
        location = redaction.url(response.headers["Location"])
        return f"It redirects to {location!r}. Use that URL if you trust it."
    if response.status in (401, 403):
        return "Check `headers` and `query`, which are sent only to the API's own host."
    return "Check that spec is the URL of the API's description."
