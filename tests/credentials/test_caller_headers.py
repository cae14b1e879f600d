"""Telling an upstream or an API who is calling."""

import json
import random
from urllib.parse import unquote

import pytest

from ferrule import Caller
from ferrule.app import config
from ferrule.core.errors import SetupError
from ferrule.credentials.templates import caller_headers

from support.fake import Fake
from support.peers import LEGACY, MODERN, HttpPeer, text
from support.processes import SERVERS, configured, serve_http

pytestmark = pytest.mark.slow

HEADERS = 'caller_headers = { X-User = "{name}", X-Tenant = "{tenant}", X-Roles = "{roles}" }'
CALLERS = """
[auth.anonymous]
[auth.tokens]
alice = { token = "alice-0123456789abc", tenant = "acme", roles = ["clerk", "a,b"] }
"张三" = { token = "zhang-0123456789abc", tenant = "北京" }
"eve\\r\\nX-Admin: 1" = { token = "eve-0123456789abcde" }
"""
TOKENS = {
    "alice": "alice-0123456789abc",
    "zhang": "zhang-0123456789abc",
    "eve": "eve-0123456789abcde",
    "nobody": None,
}


def echo(request):
    sent = {
        name.lower(): value.encode("latin-1").decode()
        for name, value in request.headers.items()
        if name.lower().startswith("x")
    }
    if request.path == "/me":
        return 200, {}, sent
    if request.rpc == "tools/call":
        return {"result": {"content": [{"type": "text", "text": json.dumps(sent)}]}}
    return None


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder, inner = tmp_path_factory.mktemp("gateway"), tmp_path_factory.mktemp("inner")
    parameters = [
        {"name": name, "in": "header", "schema": {"type": "string"}}
        for name in ("x-user", "X_User")
    ]
    paths = {"/me": {"get": {"operationId": "me", "parameters": parameters}}}
    (folder / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    trust = "auth.proxy = { addresses = ['127.0.0.1'], name_header = 'X-User' }"
    with Fake(echo) as fake, serve_http(configured(inner, trust, "accounts.py")) as ferrule:
        settings = f"""
            {CALLERS}
            [upstreams.old]
            url = "{fake.url}"
            headers.X-User = "gateway"
            {HEADERS}
            [upstreams.new]
            url = "{ferrule.url}"
            headers.X-User = "gateway"
            {HEADERS}
            [apis.crm]
            spec = "api.json"
            base_url = "{fake.origin}"
            forward_headers = ["X-Tenant"]
            {HEADERS}
        """
        with serve_http(configured(folder, settings)) as process:
            process.fake = fake
            yield process


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
@pytest.mark.parametrize("tool", ["old_hello", "crm_me"])
@pytest.mark.parametrize(
    ("who", "expected"),
    [
        ("alice", {"x-user": "alice", "x-tenant": "acme", "x-roles": "clerk,a%2Cb"}),
        ("zhang", {"x-user": "张三", "x-tenant": "北京"}),
        ("eve", {"x-user": "eve%0D%0AX-Admin: 1"}),
        ("nobody", {}),
    ],
)
def test_the_headers_name_the_caller_whatever_it_sends(gateway, revision, tool, who, expected):
    with HttpPeer(gateway.url, revision, token=TOKENS[who]) as peer:
        peer.headers |= {"X-User": "root", "X-Tenant": "other", "X-Roles": "admin"}
        arguments = {"X_User": "root"} if tool == "crm_me" else {}
        assert json.loads(text(peer.call(tool, **arguments))) == expected


def test_a_model_is_not_offered_such_a_header(gateway):
    tools = HttpPeer(gateway.url, MODERN).result("tools/list")["tools"]
    (schema,) = [tool["inputSchema"] for tool in tools if tool["name"] == "crm_me"]
    assert "x-user" not in schema["properties"]
    lists = [one for one in gateway.fake.requests if one.rpc == "tools/list"]
    assert {one.headers["X-User"] for one in lists} == {"gateway"}


def test_a_ferrule_server_behind_the_gateway_reads_a_chinese_name(gateway):
    peer = HttpPeer(gateway.url, MODERN, token=TOKENS["zhang"])
    assert text(peer.call("new_caller")) == "张三"


def test_any_name_is_one_harmless_value_that_can_be_read_back():
    choose = random.Random(1)
    for _ in range(2000):
        name = "".join(choose.choices('a张 %,;"\\\r\n\0\t\x7f\u2028\ud800{}2C', k=5)) + "{tenant}"
        sent = caller_headers({"X": "{name}"}, Caller(name, (), "t"))["X"]
        assert sent.isprintable()
        assert sent == sent.strip()
        assert not set(sent) & set(',;"\\')
        assert unquote(sent, errors="surrogatepass") == name


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ("url = 'http://a'\ncaller_headers.X = '{user}'", r"has \{user\}. It can use only \{name"),
        ("url = 'http://a'\ncaller_headers.'X Y' = '{name}'", "not a valid header name"),
        ("url = 'http://a'\ncaller_headers.Mcp-Name = '{name}'", "a header that HTTP or MCP sets"),
        (f"command = '{SERVERS}'\ncaller_headers.X = '{{name}}'", "work only with url"),
    ],
)
def test_a_mistake_is_refused_at_start(tmp_path, keys, problem):
    with pytest.raises(SetupError, match=problem):
        config.load(configured(tmp_path, f"[upstreams.a]\n{keys}"), {})
