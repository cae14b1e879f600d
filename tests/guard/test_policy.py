import concurrent.futures
import json
import random
import re
import sys

import pytest

from ferrule.guard.patterns import Patterns

from support.peers import LEGACY, MODERN, HttpPeer, StdioPeer, accept, text, tool
from support.processes import ROOT, configured, refusal, run, serve_http, serve_stdio

CONFIG = """
files.root = "docs"

[auth.tokens]
clerk = { token = "clerk", roles = ["clerk"], tenant = "acme" }
both = { token = "both", roles = ["clerk", "american"], tenant = "acme" }
stray = { token = "stray", roles = ["clerk"], tenant = "*" }
nobody = { token = "nobody" }

[roles.clerk]
tools = ["export", "dump", "refund", "{tenant}_*", "list_dir", "read_*", "search", "outline"]
resources = ["orders://{tenant}/*", "files:///*"]
prompts = ["summarize"]
confirm = ["refund"]
arguments.read_markdown.path = { under = ["public"] }
arguments.dump.rows = { max = 100 }
arguments.refund.order = { pattern = "{tenant}-.*" }

[roles.clerk.arguments.export]
region = { one_of = ["eu"] }
limit = { min = 1, max = 100 }
price = { max = 0.1 }
tables = { one_of = ["orders", "items"] }
day = { pattern = "2026-.*" }
folder = { under = ["{tenant}"] }

[roles.american]
tools = ["export", "job", "search"]
arguments.search.query = { one_of = ["canned"] }
arguments.export.region = { one_of = ["us"] }
arguments.export.limit = { max = 10 }
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    for name in ("public/open.md", "private/pay.md", "private/public/plan.md", "publicity/ad.md"):
        (file := folder / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("# word, open" if name == "public/open.md" else "# word, SECRET")
    (folder / "docs/public/link.md").symlink_to(folder / "docs/private/pay.md")
    with serve_http(configured(folder, CONFIG, "shop.py")) as process:
        yield process.url


@pytest.fixture(params=[MODERN, LEGACY])
def connect(request, shop):
    return lambda token, **options: HttpPeer(shop, request.param, token=token, **options)


def names(peer, method="tools/list", field="tools", key="name"):
    return [item[key] for item in peer.result(method)[field]]


def test_what_no_role_allows_is_hidden_and_refused_as_if_it_were_not_there(connect):
    clerk = connect("clerk")
    files = ["list_dir", "read_markdown", "outline", "search"]
    assert names(clerk) == ["export", "dump", "refund", "acme_only", *files]
    assert names(connect("stray")) == ["export", "dump", "refund", *files]
    assert {"job", "task_status", "task_cancel"} < set(names(connect("both")))
    assert names(clerk, "prompts/list", "prompts") == ["summarize"]
    assert clerk.result("tools/list").get("cacheScope", "private") == "private"

    def complete(name):
        return {"ref": {"type": "ref/prompt", "name": name}, "argument": {"name": "topic"}}

    for method, params, hidden, absent in [
        ("tools/call", tool, "globex_only", "acme_absent"),
        ("prompts/get", tool, "secret_plan", "absent"),
        ("completion/complete", complete, "secret_plan", "absent"),
        ("resources/read", lambda uri: {"uri": uri}, "orders://globex/1", "orders://acme/"),
    ]:
        errors = [
            json.dumps(clerk.request(method, params(one))["error"]) for one in (hidden, absent)
        ]
        assert errors[0].replace(hidden, absent) == errors[1]
    assert (
        "has no role" in connect("nobody").request("tools/call", tool("export"))["error"]["message"]
    )


def test_a_uri_cannot_step_out_of_its_pattern(connect):
    clerk = connect("clerk")
    found = clerk.result("resources/read", {"uri": "orders://acme/1"})
    assert (found["contents"][0]["text"], found.get("cacheScope", "private")) == (
        "order 1 of acme",
        "private",
    )
    for rest in ("acme/../globex/1", "acme/%252e%252e/globex/1", "acme%2Fx/1", "acme2/1"):
        assert "error" in clerk.request("resources/read", {"uri": f"orders://{rest}"})


def test_rules_see_what_the_handler_will_see(connect):
    clerk = connect("clerk")
    fine = {
        "region": "eu",
        "limit": "100",
        "price": "0.1",
        "tables": '["items"]',
        "folder": "acme/x",
    }
    assert text(clerk.call("export", **fine)) == "exported"
    assert text(clerk.call("export")) == 'For this caller, region must be one of ["eu"].'
    for name, value in [
        ("region", None),
        ("limit", "101"),
        ("limit", 0),
        ("price", 0.11),
        ("tables", '["orders", "users"]'),
        ("tables", []),
        ("day", "2025-12-31"),
        ("folder", None),
        ("folder", "acme/../globex"),
        ("folder", "acme/..\\globex"),
        ("folder", "acme-private"),
        ("folder", "/acme"),
    ]:
        result = clerk.call("export", **fine | {name: value})
        assert (result.get("isError"), f" {name} must" in text(result)) == (True, True), value
    assert "at most 100" in text(clerk.call("dump"))
    assert "at most 100" in text(clerk.call("dump", rows="7"))
    assert text(clerk.call("dump", rows=7)) == "dumped"
    assert connect("stray").call("export", **fine | {"folder": "*"})["isError"]


def test_one_role_must_allow_the_whole_call(connect):
    both = connect("both")
    cases = [("us", 10), ("eu", 100), ("us", 100)]
    results = [both.call("export", region=region, limit=limit) for region, limit in cases]
    assert [result.get("isError") for result in results] == [None, None, True]


@pytest.mark.parametrize("token", ["clerk", "both"])
def test_nothing_leads_round_a_file_restriction(connect, token):
    peer = connect(token)
    assert text(peer.call("search", query="word")) == "public/open.md:1: # word, open"
    assert text(peer.call("list_dir")) == "[DIR] public"
    assert names(peer, "resources/list", "resources", "uri") == ["files:///public/open.md"]
    asked = {"ref": {"type": "ref/prompt", "name": "summarize"}, "argument": {"name": "path"}}
    assert peer.result("completion/complete", asked)["completion"]["values"] == ["public/open.md"]
    for path in ("private/pay.md", "pay", "public/plan.md", "public/link.md", "publicity/ad.md"):
        for method, params in [
            ("tools/call", tool("read_markdown", path=path)),
            ("tools/call", tool("outline", path=path)),
            ("tools/call", tool("search", query="word", path=path.partition("/")[0])),
            ("prompts/get", tool("summarize", path=path)),
            ("resources/read", {"uri": f"files:///{path}"}),
        ]:
            said = json.dumps(peer.request(method, params)).replace(path, "")
            assert not re.search("SECRET|private/", said), said


def test_a_marked_tool_runs_only_after_the_user_confirms(connect):
    clerk, asked = connect("clerk"), []

    def answer(method, params):
        asked.append(params["message"])
        return accept(confirm=True, value="card")

    clerk.answer = answer
    assert "order must match" in text(clerk.call("refund", order="globex-1"))
    assert text(clerk.call("refund", order="acme-1", password="pw")) == "refunded acme-1 by card"
    assert asked == ['Run refund?\n"order":"acme-1"\n"password":"pw"', "How?"]
    for reply in (
        accept(confirm=False),
        accept(),
        {"action": "decline", "content": {"confirm": True}},
    ):
        clerk.answer = lambda *_, reply=reply: reply
        assert "did not allow" in text(clerk.call("refund", order="acme-1"))
    assert "cannot ask" in text(connect("clerk", capabilities={}).call("refund", order="acme-1"))


def test_a_confirmation_cannot_be_sent_before_it_is_asked_for(shop):
    params = tool("refund", order="acme-1") | {"inputResponses": {"confirm": accept(confirm=True)}}
    result = HttpPeer(shop, MODERN, token="clerk").start("tools/call", params).result(30)["result"]
    assert list(result["inputRequests"]) == ["confirm"]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("roles.a.arguments.export.limt = { max = 1 }", "Did you mean 'limit'?"),
        ("roles.a.arguments.exprot.limit = { max = 1 }", "Did you mean 'export'?"),
        ("roles.a.arguments.export.limit = { maximum = 1 }", "Unknown key"),
        ("roles.a.arguments.export.limit = {}", "a rule needs"),
        ("roles.a.arguments.export.limit = { max = 1 }", "but does not allow that tool"),
        ("policy.confirm = ['refnud*']", "which is not a tool"),
        ("roles.a.rate = '5/week'", '"600/minute"'),
        ("policy.confirm = ['refnud']", "Did you mean 'refund'?"),
        ("roles.clerk = {}\nauth.stdio.roles = ['clrek']", "Did you mean 'clerk'?"),
        ("auth.tokens.a.token = ''", "not empty"),
        ("auth.tokens = { a.token = 'hunter2', b.token = 'hunter2' }", "share a token"),
        ("auth.jwt = { issuer = 'http://a.test', audience = 'https://b.test' }", "over https"),
        ("auth.proxy.addresses = ['nginx']", "10.0.0.5"),
        ("audit.path = 'absent/audit.jsonl'", "change `path` under [audit]"),
    ],
)
def test_a_mistake_stops_the_start(tmp_path, table, words):
    said = refusal(configured(tmp_path, table, "shop.py"))
    assert (words in said, "hunter2" in said) == (True, False), said


def test_a_mounted_server_does_not_pass_over_the_rules_beside_it(tmp_path):
    configured(tmp_path, "[roles.a]")
    (script := tmp_path / "app.py").write_text("import ferrule; ferrule.Server('a').asgi()")
    assert "rules that asgi() would not read" in run(sys.executable, script).stderr


def test_completions_do_not_suggest_another_tenants_resources(connect):
    ref = {"type": "ref/resource", "uri": "orders://{tenant}/{+id}"}
    asked = {"ref": ref, "argument": {"name": "tenant"}}
    assert connect("clerk").result("completion/complete", asked)["completion"] == {
        "values": ["acme"]
    }


def test_a_predicate_decides_for_tenants_that_no_role_names(tmp_path):
    for tenant, expected in [("acme", ["forecast"]), ("globex", [])]:
        config = configured(tmp_path, f"auth.stdio.tenant = '{tenant}'")
        with serve_stdio(ROOT / "examples/tenants/server.py", "--config", config) as process:
            peer = StdioPeer(process)
            assert names(peer) == expected
            assert ("result" in peer.request("tools/call", tool("forecast"))) == bool(expected)


@pytest.mark.alone  # If the store is kept waiting, each worker counts by itself.
def test_a_rate_holds_across_workers_and_for_each_caller_apart(tmp_path, store_url):
    table = "policy.rate = '20/hour'\nauth.tokens = { a.token = 'a', b.token = 'b' }"
    options = configured(tmp_path, table, "shop.py"), "--store", store_url
    with serve_http(*options) as one, serve_http(*options) as two:

        def call(token):
            return text(HttpPeer(urls.pop(), MODERN, token=token).call("whoami"))

        urls = [one.url, two.url] * 31
        with concurrent.futures.ThreadPoolExecutor(16) as pool:
            texts = list(pool.map(call, ["a"] * 60))
        assert texts.count("a None ") == 20
        assert sum("rate limit. Try again in 3" in one for one in texts) == 40
        assert call("b") == "b None "
        error = HttpPeer(one.url, token="a").request("resources/read", {"uri": "orders://a/1"})[
            "error"
        ]
        assert 0 < error["data"]["retryAfterSeconds"] <= 3600


def test_a_rate_is_still_kept_while_the_store_is_away(tmp_path, redis):
    config = configured(tmp_path, "policy.rate = '2/hour'", "shop.py")
    with serve_http(config, "--store", redis.url) as process:
        peer = HttpPeer(process.url, MODERN)
        redis.__exit__()
        assert [peer.call("whoami").get("isError") for _ in range(3)] == [None, None, True]


def test_patterns_agree_with_a_regular_expression():
    chance = random.Random(6)
    for _ in range(20_000):
        pattern, name = (
            "".join(chance.choices(one, k=chance.randrange(7))) for one in ("ab*", "ab")
        )
        assert Patterns([pattern]).match(name) == bool(
            re.fullmatch(pattern.replace("*", ".*"), name)
        )


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
def test_a_guarded_call_is_freed_without_the_collector(tmp_path, revision):
    table = """
    audit.path = "audit.jsonl"
    auth.anonymous.roles = ["clerk"]
    policy.confirm = ["multiply"]
    roles.clerk = { tools = ["*"], rate = "100/minute", arguments.add.a.max = 10 }
    """
    with serve_http(configured(tmp_path, table, "garbage.py")) as process:
        peer = HttpPeer(process.url, revision)
        peer.answer = lambda *_: accept(confirm=True)
        assert text(peer.call("add", a=5, b=3)) == "8"
        assert peer.call("add", a=11, b=3)["isError"]
        assert text(peer.call("multiply", a=5, b=3)) == "15"
        assert text(peer.call("left_in_cycles")) == "0"
