"""The pages of an upstream's Apps, under URIs that no other upstream can have.

Two servers may use one URI, and each tool must get its own page.
"""

from typing import cast

from ferrule.core.call import Call, Finished, Outcome
from ferrule.gateway.tasks import ForwardingProvider
from ferrule.gateway.upstream import Upstream
from ferrule.registry.entry import Entry
from ferrule.wire import apps
from ferrule.wire.listings import ResourceListing
from ferrule.wire.messages import Json


class UpstreamPage(Entry):
    """`listing` is the upstream's own."""

    kind = "resource"
    is_page = True

    def __init__(self, listing: Json, provider: ForwardingProvider) -> None:
        self._own_uri = listing["uri"]
        self._provider = provider
        self.name = _public_uri(self._own_uri, provider)
        self.listing = cast(ResourceListing, {**listing, "uri": self.name})

    async def run(self, call: Call, arguments: Json) -> Outcome:
        outcome = await self._provider.forward(call, {"uri": self._own_uri})
        if not isinstance(outcome, Finished) or type(outcome.result.get("contents")) is not list:
            return outcome
        contents = [self._renamed(content) for content in outcome.result["contents"]]
        return Finished({**outcome.result, "contents": contents})

    def _renamed(self, content: object) -> object:
        if isinstance(content, dict) and content.get("uri") == self._own_uri:
            return {**content, "uri": self.name}
        return content


def linked(tool: Json, provider: ForwardingProvider) -> Json:
    """An upstream's tool, with the public URI of its page if it has one."""
    uri = apps.page_of(tool)
    return apps.with_page(tool, _public_uri(uri, provider)) if uri else tool


def pages_of(upstream: Upstream, provider: ForwardingProvider) -> list[Entry]:
    """The pages that its tools name, whether or not it lists them as resources."""
    listings = {
        uri: {"uri": uri, "name": uri.removeprefix(apps.SCHEME), "mimeType": apps.MIME_TYPE}
        for uri in upstream.page_uris
    }
    for item in upstream.lists["resources/list"].items:
        if item["uri"] in listings:
            listings[item["uri"]] = item
    return [UpstreamPage(listing, provider) for listing in listings.values()]


def _public_uri(uri: str, provider: ForwardingProvider) -> str:
    return apps.root_of(provider.name) + uri.removeprefix(apps.SCHEME)
