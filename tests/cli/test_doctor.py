"""Each thing that the doctor knows, against a server that is broken in that way."""

import json
import re
import shlex
import sys

import pytest

from ferrule.doctor import diagnosis, tools

from support.fake import HTML, TOOL, Fake, error, on
from support.processes import DEMO, FERRULE, ROOT, SERVERS, run

pytestmark = pytest.mark.slow

MODERN = {"supportedVersions": ["2026-07-28"], "capabilities": {}, "tools": []}


def doctor(target, *options):
    done = run(*FERRULE, "doctor", target, "--json", "--timeout", "2", *options)
    report = json.loads(done.stdout)
    assert (
        done.returncode
        == int(not report["ok"])
        == any(one["severity"] == "fault" for one in report["findings"])
    )
    return {one["code"]: one for one in report["findings"]}


def broken(fault):
    return shlex.join([sys.executable, str(SERVERS / "broken_stdio.py"), fault])


def test_the_demo_is_healthy_and_no_tool_is_called(url):
    done = run(*FERRULE, "doctor", DEMO, "--trace")
    assert "Faults: 0. Advice: 0." in done.stdout
    assert "about" in done.stdout
    assert "tools/list" in done.stderr
    assert "tools/call" not in done.stderr
    assert {one["step"] for one in doctor(url).values()} == {"tools"}


def always(reply):
    return lambda request: reply


def forgetful(request):
    if (
        request.rpc == "notifications/initialized"
        and request.server.methods.count("initialize") == 1
    ):
        request.server.sessions.clear()
        return 202, {}, b""
    return None


def greeting(version):
    return on("initialize", {"result": {"protocolVersion": version, "capabilities": {"tools": {}}}})


@pytest.mark.parametrize(
    ("quirk", "code", "step", "side"),
    [
        (always((502, HTML, b"<h1>Bad Gateway</h1>")), "proxy", "reach", "proxy"),
        (always((200, HTML, b"<title>Home</title>")), "path", "path", "client"),
        (always((406, {}, b"")), "accept", "headers", "server"),
        (always((421, {}, b"")), "host", "headers", "server"),
        (always((403, {}, b"Invalid Host header")), "host", "headers", "server"),
        (always((403, {}, b"Invalid Origin header")), "origin", "headers", "server"),
        (always((400, {}, error(-32020))), "mirror", "headers", "proxy"),
        (always((401, {}, b"")), "unauthorized", "auth", "client"),
        (always((403, {}, b"")), "forbidden", "auth", "client"),
        (
            always(error(-32022, data={"supported": ["2099-01-01"]})),
            "version",
            "revisions",
            "server",
        ),
        (greeting("2023-01-01"), "version", "revisions", "server"),
        (greeting("2025-11-25"), "session", "handshake", "server"),
        (on("tools/list", (404, {}, b"")), "session", "lists", "server"),
        (on("notifications/initialized", (404, {}, b"")), "session", "handshake", "server"),
        (
            on("tools/list", error(-32603, "Conversion failed: the session is closed")),
            "error",
            "lists",
            "server",
        ),
        (always((403, {}, b"Bob may not use localhost")), "forbidden", "auth", "client"),
        (
            lambda request: (401 if request.verb == "GET" else 405, {}, b""),
            "unauthorized",
            "auth",
            "client",
        ),
        (forgetful, "session", "lists", "server"),
        (always("silence"), "silence", "handshake", "server"),
        (on("tools/list", error(-32603)), "error", "lists", "server"),
    ],
)
def test_http_faults(quirk, code, step, side):
    with Fake(quirk) as fake:
        found = doctor(fake.url)[code]
    assert (found["step"], found["side"], found["severity"]) == (step, side, "fault")
    assert found["fix"]
    assert found["exchange"][0]["http"].startswith("POST")
    assert fake.methods
    assert "tools/call" not in fake.methods


def test_a_wrong_path_leads_to_the_right_one_and_a_closed_port_to_reach():
    with Fake() as fake:
        shown = run(*FERRULE, "doctor", f"{fake.origin}/api").stdout
    assert f"> POST {fake.origin}/api" in shown
    assert "< 404 Not Found" in shown
    assert "At fault: the client's side." in shown
    assert f"Fix: Use {fake.url}" in shown
    refused = doctor(fake.url)["unreachable"]
    assert (refused["step"], refused["side"]) == ("reach", "server")
    assert doctor("no-such-program --stdio")["unreachable"]["side"] == "client"


def test_the_lists_are_counted_in_words():
    shown = run(*FERRULE, "doctor", ROOT / "examples/orders").stdout
    assert "2 tools, 1 prompt, 0 resources, 1 resource template\n" in shown


def test_a_users_own_accept_header_is_the_clients_fault():
    with Fake(
        lambda request: "event-stream" not in request.headers["Accept"] and (406, {}, b"")
    ) as fake:
        assert doctor(fake.url)["accept"]["severity"] == "advice"
        assert doctor(fake.url, "-H", "Accept: application/json")["accept"]["side"] == "client"


@pytest.mark.parametrize(
    ("quirk", "code"),
    [
        (None, "any-origin"),
        (lambda request: request.headers["Origin"] and (403, {}, b""), "origin"),
        (
            lambda request: error(-32601) if request.rpc == "initialize" else {"result": MODERN},
            "modern-only",
        ),
        (
            lambda request: "silence" if request.rpc == "initialize" else {"result": MODERN},
            "silence",
        ),
    ],
)
def test_http_advice(quirk, code):
    with Fake(quirk) as fake:
        assert doctor(fake.url)[code]["severity"] == "advice"


def test_the_old_transport_is_advice(url):
    found = doctor(url[:-3] + "sse")
    assert found["old-transport"]["severity"] == "advice"
    assert "any-origin" not in found


def test_each_kind_is_one_line_and_the_worst_is_first():
    bare = {"inputSchema": {"type": "object", "properties": {"a": {}}}}
    listed = [TOOL | bare | {"name": f"tool{number}"} for number in range(75)]
    listed += [TOOL | {"name": "a.b"}, TOOL | {"inputSchema": None}]
    with Fake(tools=listed) as fake:
        shown = run(*FERRULE, "doctor", fake.url).stdout
        report = json.loads(run(*FERRULE, "doctor", fake.url, "--json").stdout)
    assert re.findall(r"^(\w+) +([a-z-]+(?: \(\d+\))?): ", shown, re.MULTILINE) == [
        ("fault", "invalid-tool"),
        ("advice", "any-origin"),
        ("advice", "name"),
        ("advice", "parameter-description (75)"),
    ]
    assert "'tool2' does not describe a. And 72 more" in shown
    assert "Faults: 1. Advice: 77." in shown
    assert len(report["findings"]) == 78
    assert (
        list(report["findings"][0]) == "step code side problem fix severity exchange tool".split()
    )


@pytest.mark.parametrize(
    ("fault", "code", "severity", "evidence"),
    [
        ("junk", "junk", "fault", "Server started on stdio!"),
        ("crash", "crash", "fault", "No module named 'orders'"),
        ("silent", "silence", "fault", "initialize"),
        ("insists", "initialized", "advice", "before initialization"),
    ],
)
def test_stdio_faults(fault, code, severity, evidence):
    (found,) = doctor(broken(fault)).values()
    assert (found["code"], found["severity"], found["side"]) == (code, severity, "server")
    assert evidence in json.dumps(found["exchange"])


def taking(**properties):
    described = {name: {"description": "A value.", **one} for name, one in properties.items()}
    return {"inputSchema": {"type": "object", "properties": described}}


def nested(depth):
    return (
        {"type": "object", "properties": {"x": nested(depth - 1)}} if depth else {"type": "string"}
    )


@pytest.mark.parametrize(
    ("changes", "codes"),
    [
        ({"description": "查询订单的状态"}, []),
        ({"description": None}, ["description"]),
        ({"description": "This tool does stuff."}, ["description"]),
        ({"description": "查询"}, ["description"]),
        ({"name": "查 订单"}, ["name"]),
        ({"name": "12306_trains"}, ["name"]),
        ({"inputSchema": {"type": "object", "properties": {"a": {}}}}, ["parameter-description"]),
        (taking(**{f"p{number}": {} for number in range(11)}), ["parameters"]),
        (taking(a=nested(3)), ["depth"]),
        (taking(a={"type": "array"}), ["unportable"]),
        (taking(a={"$ref": "#"}), ["unportable"]),
        ({"inputSchema": {"type": "object", "anyOf": [{}]}}, ["unportable"]),
        (taking(a={"type": "text"}), ["invalid-tool"]),
        (taking(a={"$ref": "#/$defs/gone"}), ["invalid-tool"]),
        ({"inputSchema": None}, ["invalid-tool"]),
        ({"outputSchema": {"required": 1}}, ["invalid-tool"]),
        ({"name": "hello"}, ["invalid-tool"]),
        ({"description": "订单" * 6000}, ["tokens"]),
    ],
)
def test_tools(changes, codes):
    with Fake(tools=[TOOL, TOOL | {"name": "other"} | changes]) as fake:
        found = {code: one for code, one in doctor(fake.url).items() if one["step"] == "tools"}
    assert "tools/list" in fake.methods
    assert list(found) == codes
    severities = ["fault" if code == "invalid-tool" else "advice" for code in codes]
    assert [one["severity"] for one in found.values()] == severities


def test_the_troubleshooting_page_has_every_code():
    page = (ROOT / "docs/troubleshooting.md").read_text("utf-8")
    codes = [
        *diagnosis._FAULTS,
        *tools._FIXES,
        "junk",
        "strict-schema",
        "strict-result",
        "initialized",
        "modern-only",
        "any-origin",
        "old-transport",
    ]
    assert [code for code in codes if f"`{code}`" not in page] == []
