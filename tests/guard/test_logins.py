"""Logins at a real identity provider, and at stand-ins with the habits of Entra and Keycloak."""

import asyncio
import shlex
import sys
import time
from urllib.parse import parse_qsl, urlsplit

import pytest

from ferrule import Client, ClientCredentials, OAuth

from support.fake import Fake
from support.http import Reply
from support.issuer import JwtIssuer
from support.oidc import CLIENT_ID, CLIENT_SECRET, OidcProvider, browser_of
from support.peers import bearer, post_modern, text, tool
from support.processes import FERRULE, configured, run, serve_http
from support.services import free_port

pytestmark = pytest.mark.slow


def whoami(url, token):
    return post_modern(url, "tools/call", tool("whoami"), bearer(token))


async def test_a_login_at_oidc_provider_beside_other_kinds_of_token(tmp_path):
    port = free_port()
    url = f"http://127.0.0.1:{port}/mcp"
    others = "auth.tokens.bob.token = 'a-token-from-the-file'\nauth.issued = {}\n"
    with OidcProvider() as provider:
        config = configured(tmp_path, others + provider.jwt_table(url), "shop.py")
        provider.set_claims("李雷", roles=["clerk"], tenant="acme")
        provider.set_claims(CLIENT_ID, roles=["robot"])
        with serve_http(config, "--port", port) as server:
            assert server.url == url
            machine = ClientCredentials(client_id=CLIENT_ID, client_secret=CLIENT_SECRET)
            async with Client(url, auth=machine) as client:
                assert (await client.call_tool("whoami")).text == "fixed None robot"

            provider.set_lifetime(3)
            async with Client(url, auth=OAuth(open_url=browser_of("李雷"), save=False)) as client:
                assert (await client.call_tool("whoami")).text == "李雷 acme clerk"
                provider.set_claims("李雷", roles=["boss"])
                while (await client.call_tool("whoami")).text != "李雷 None boss":  # noqa: ASYNC110
                    await asyncio.sleep(0.1)
            grants = ["client_credentials", "authorization_code", "refresh_token"]
            assert (list(dict.fromkeys(provider.token_requests)), provider.refusals) == (grants, [])

            issued = run(*FERRULE, "token", "create", "eve", "--config", config).stdout.strip()
            assert text(whoami(url, issued).json["result"]) == "eve None "
            assert text(whoami(url, "a-token-from-the-file").json["result"]) == "bob None "


class EntraLike(JwtIssuer):
    """It does not mention PKCE. Scopes are asked for in full, and are short in its tokens."""

    def __call__(self, request):
        reply = super().__call__(request)
        if request.path.startswith("/authorize"):
            self.asked = dict(parse_qsl(urlsplit(request.path).query))
        if isinstance(reply, dict):
            reply.pop("code_challenge_methods_supported", None)
        return reply

    def mint(self, serial, form):
        return self.signed(aud="api-id", scope=None, scp="access", roles=["clerk"])


def test_a_login_at_an_issuer_like_entra(tmp_path):
    issuer, port, redirect_port = EntraLike(), free_port(), free_port()
    url = f"http://127.0.0.1:{port}/mcp"
    visit = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])"
    browser = shlex.join([sys.executable, "-c", visit]) + " %s"
    env = {"BROWSER": browser, "XDG_STATE_HOME": str(tmp_path)}
    with Fake(issuer) as fake:
        issuer.origin = fake.origin
        table = f"""[auth.jwt]
        issuer = "{fake.origin}"
        audience = "api-id"
        resource = "{url}"
        scopes = ["access"]
        advertised_scopes = ["{url}/access"]
        """
        with serve_http(configured(tmp_path, table, "shop.py"), "--port", port) as server:
            call = *FERRULE, "call", server.url, "whoami", "--oauth", "--client-id", "app"
            assert "--assume-pkce" in run(*call, env=env).stderr
            assert issuer.grants == []
            done = run(*call, "--assume-pkce", "--redirect-port", redirect_port, env=env)
            assert done.stdout == "李雷 acme clerk\n", done.stderr
            assert issuer.asked["scope"] == f"{url}/access"
            assert issuer.asked["code_challenge_method"] == "S256"
            assert issuer.asked["redirect_uri"] == f"http://127.0.0.1:{redirect_port}/callback"

            metadata = Reply("GET", url[:-3] + ".well-known/oauth-protected-resource").json
            assert metadata["scopes_supported"] == [f"{url}/access"]
            refused = whoami(url, issuer.signed(aud="api-id", scope=None, scp="other"))
            assert refused.status == 403
            assert f'scope="{url}/access"' in refused.headers["WWW-Authenticate"]


@pytest.mark.parametrize("is_list", [True, False])
def test_a_client_id_with_dots_in_the_path_to_the_roles(tmp_path, is_list):
    issuer, audience = JwtIssuer(), "https://mcp.example.test/mcp"
    as_list = '["resource_access", "mcp.example.test", "roles"]'
    path = as_list if is_list else '"resource_access.mcp.example.test.roles"'
    access = {"mcp.example.test": {"roles": ["clerk"]}}
    with Fake(issuer) as fake:
        issuer.origin = fake.origin
        table = f'issuer = "{fake.origin}"\naudience = "{audience}"\nroles_claim = {path}'
        with serve_http(configured(tmp_path, f"[auth.jwt]\n{table}", "shop.py")) as server:
            for seconds in (100, 200):
                jwt = issuer.signed(aud=audience, resource_access=access, exp=time.time() + seconds)
                said = text(whoami(server.url, jwt).json["result"])
                assert said == ("李雷 acme clerk" if is_list else "李雷 acme ")
    warnings = [line for line in server.log.splitlines() if "Check the key roles_claim" in line]
    assert [as_list in line for line in warnings] == ([] if is_list else [True])
