"""An HTTP API as a provider, with a tool for each chosen operation."""

import logging
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from yarl import URL

from ferrule.client.transports import web
from ferrule.core import redaction
from ferrule.core.call import Finished
from ferrule.core.errors import SetupError, suggest
from ferrule.registry.provider import Environment
from ferrule.server.catalog import Catalog
from ferrule.server.context import Context
from ferrule.server.options import ToolOptions
from ferrule.server.provider import FunctionProvider
from ferrule.server.validation import SoundSchema
from ferrule.sources.apis import document, remote, replies, schemas, selection
from ferrule.sources.apis.connections import Connections
from ferrule.sources.apis.description import Description, Operation, Unusable
from ferrule.sources.apis.inputs import PLACEHOLDER, Inputs
from ferrule.sources.apis.keywords import summary
from ferrule.sources.apis.omissions import Omissions
from ferrule.sources.apis.request import Template
from ferrule.sources.apis.settings import Api, is_url
from ferrule.sources.apis.shapes import Shapes
from ferrule.wire.messages import Json

log = logging.getLogger("ferrule")

_READS: ToolOptions = {"read_only": True, "destructive": False, "idempotent": True}
_REPLACES: ToolOptions = {"read_only": False, "destructive": True, "idempotent": True}
_ANNOTATIONS: dict[str, ToolOptions] = {
    "GET": _READS,
    "HEAD": _READS,
    # A POST may only add, or it may cancel or delete. Clients take no hint to mean the worst.
    "POST": {"read_only": False, "idempotent": False},
    "PUT": _REPLACES,
    "DELETE": _REPLACES,
    "PATCH": {"read_only": False, "destructive": True, "idempotent": False},
}


def provider(name: str, settings: Api) -> "ApiProvider":
    """Read or fetch the description, and make its tools. It blocks. Raises SetupError."""
    if not is_url(settings.spec):
        return ApiProvider(name, settings, document.read(Path(settings.spec)))
    try:
        data = remote.fetch(settings)
        fresh = ApiProvider(name, settings, document.parse(data, redaction.url(settings.spec)))
    except SetupError as error:
        return _from_copy(name, settings, error)
    remote.keep(name, settings, data)
    return fresh


def _from_copy(name: str, settings: Api, failure: SetupError) -> "ApiProvider":
    path = remote.copy_path(settings)
    try:
        day = time.strftime("%Y-%m-%d %H:%M", time.localtime(path.stat().st_mtime))
        from_copy = ApiProvider(name, settings, document.read(path))
    except OSError:
        raise failure from None
    except SetupError as error:
        also = "" if str(error) == str(failure) else f" The last good copy fails too: {error}"
        raise SetupError(f"{failure}{also}") from None
    log.warning("%s: Using the last good copy of the description, from %s: %s", name, day, failure)
    from_copy.is_from_copy = True
    return from_copy


class ApiProvider(FunctionProvider):
    """What cannot be served, in whole or in part, is left out with a warning."""

    # The description could not be fetched, so this is made from the last good copy.
    is_from_copy = False

    def __init__(self, name: str, settings: Api, parsed: Json) -> None:
        super().__init__(f"[apis.{name}]", Catalog())
        self._api = name
        self._settings = settings
        description = Description(parsed)
        self._base = _base_url(settings, description)
        self.keyring = None
        if settings.personal:
            from ferrule.credentials.keyring import Keyring

            self.keyring = Keyring(name, settings.personal, self._base.host or "")
        self._connections = Connections(settings, self.keyring)
        self._add_tools(description)

    async def start(self, environment: Environment) -> None:
        await super().start(environment)
        if self.keyring:
            self.keyring.start(environment)

    async def has_current_lists(self) -> bool:
        return not self.is_from_copy

    async def check(self) -> None:
        """Open a connection to the API's host, and send nothing. Raises ToolError."""
        await self._connections.check(self._base)

    async def close(self) -> None:
        await self._connections.close()
        await super().close()

    def _add_tools(self, description: Description) -> None:
        omissions, shapes = Omissions(self._api), Shapes(description)
        for path, why in description.unusable_paths.items():
            omissions.whole(path, why)
        choices = selection.choose(self._api, self._settings, description.operations, omissions)
        path_names = {
            name for one in description.operations for name in PLACEHOLDER.findall(one.path)
        }
        taken = set()
        for choice in choices:
            try:
                if choice.name in taken:
                    raise Unusable("another tool has its name")
                inputs = Inputs(description, shapes, choice.operation, self._settings)
                base = self._base_of(choice.operation, description, inputs.lost)
            except Unusable as error:
                if choice.is_named:
                    raise SetupError(f"{choice.name} cannot be served: {error}.") from None
                omissions.whole(str(choice), str(error))
                continue
            self._add_tool(choice, inputs, base)
            taken.add(choice.name)
            omissions.parts(str(choice), inputs.lost)
        for name in set(self._settings.allow_slashes) - path_names:
            hint = suggest(name, path_names)
            raise SetupError(f"allow_slashes has {name!r}, but no path has that parameter.{hint}")
        omissions.report()

    def _add_tool(self, choice: selection.Choice, inputs: Inputs, base: URL) -> None:
        settings, connections = self._settings, self._connections
        template = Template(choice.operation.method, inputs, base, settings)

        async def send(_ctx: Context, **arguments: Any) -> Finished:
            async with connections.send(_ctx.call, template.fill(arguments)) as response:
                return await replies.result(response, settings, base)

        options = _ANNOTATIONS[choice.operation.method].copy()
        options["name"] = choice.name
        options["description"] = choice.description or self._about(choice.operation, inputs.lost)
        options["input_schema"] = SoundSchema(schemas.enforced(inputs.schema))
        tool = self.catalog.add_tool(send, **options)
        tool.listing["inputSchema"] = inputs.schema
        tool.gives_way = True

    def _about(self, operation: Operation, lost: set[str]) -> str:
        texts = dict.fromkeys(
            summary(operation.fields.get(key), 600, lost).rstrip(".。")
            for key in ("summary", "description")
        )
        return ". ".join([*filter(None, texts), f"Calls {operation} of the {self._api} API."])

    def _base_of(self, operation: Operation, description: Description, lost: set[str]) -> URL:
        servers = description.own_servers(operation)
        if not servers:
            return self._base
        if self._settings.base_url:
            lost.add(f"its own server {redaction.url(servers[0])!r}; requests go to base_url")
            return self._base
        own = remote.address_on_same_host(web.parse_url(self._settings.spec), servers)
        if own is None:
            raise Unusable(f"it is on another host, {redaction.url(servers[0])!r}")
        return own


def _base_url(settings: Api, description: Description) -> URL:
    if settings.base_url is not None:
        base = web.parse_url(settings.base_url)
        if urlsplit(settings.base_url).path in ("", "/") and description.base_path:
            return base.with_path(description.base_path, keep_query=True)
        return base
    servers = description.servers()
    found = remote.address_on_same_host(web.parse_url(settings.spec), servers)
    if found is None:
        raise SetupError(
            f"the description puts the API at {redaction.url(servers[0])!r}, which is not the "
            "host that it came from. Set base_url to the address that you trust."
        )
    return found
