"""The official Python client, 2.x, logging in to URL. Prints what the tool whoami says."""

import asyncio
import sys
from urllib.parse import parse_qsl, urlsplit

import httpx2
import mcp
from mcp.client.auth import AuthorizationCodeResult, OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientMetadata

kept = {}


class Storage:
    async def get_tokens(self):
        return kept.get("tokens")

    async def set_tokens(self, tokens):
        kept["tokens"] = tokens

    async def get_client_info(self):
        return kept.get("client")

    async def set_client_info(self, client):
        kept["client"] = client


async def browse(url):
    async with httpx2.AsyncClient() as browser:
        location = (await browser.get(url)).headers["Location"]
    kept["reply"] = AuthorizationCodeResult(**dict(parse_qsl(urlsplit(location).query)))


async def reply():
    return kept["reply"]


async def main(url):
    metadata = OAuthClientMetadata(redirect_uris=["http://127.0.0.1/callback"])
    auth = OAuthClientProvider(url, metadata, Storage(), browse, reply)
    async with (
        httpx2.AsyncClient(auth=auth) as http,
        mcp.Client(streamable_http_client(url, http_client=http)) as client,
    ):
        print((await client.call_tool("whoami")).content[0].text)


asyncio.run(main(sys.argv[1]))
