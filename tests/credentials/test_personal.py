"""Secrets that callers paste, through two gateways that share a store."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest

from ferrule import Client
from ferrule.app import config
from ferrule.core import redaction
from ferrule.core.errors import SetupError

from support.fake import Fake
from support.http import Reply, post
from support.peers import LEGACY, MODERN, HttpPeer, accept, bearer, text
from support.personal import callers, connect, hand_over, peer_of, save, token_of, tool_names
from support.processes import FERRULE, PATIENCE, SERVERS, configured, run, serve_http

pytestmark = pytest.mark.slow

KEY = {"FERRULE_SECRET": "0123456789abcdef0123456789abcdef"}
CHILD = f"""
command = '{sys.executable}'
args = ['-m', 'ferrule', 'run', '{SERVERS / "accounts.py"}']
personal.env.KEY = "{{secret}}"
"""


def legacy(request):
    """A legacy server and an API, which repeat a key that they refuse."""
    key = request.headers["Authorization"] or ""
    if "wrong" in key or not key:
        return 401, {}, f"No such key: {key}".encode()
    if request.path == "/me":
        return 200, {}, {"key": key}
    if request.rpc == "tools/call":
        return {"result": {"content": [{"type": "text", "text": key}]}}
    return None


@pytest.fixture(scope="module")
def upstream():
    with serve_http(SERVERS / "accounts.py") as process:
        yield process.url


@pytest.fixture(scope="module")
def site(upstream, tmp_path_factory):
    """Each test uses callers of its own."""
    folder = tmp_path_factory.mktemp("site")
    paths = {"/me": {"get": {"operationId": "me"}}}
    (folder / "api.json").write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    names = "new admin plain old1 old2 env1 env2 wrong hears deaf task"
    names += " api1 api2 asks types odd 张三"
    with contextlib.ExitStack() as stack:
        fake = stack.enter_context(Fake(legacy))
        settings = f"""
            server.store = "sqlite:///state.db"
            logging.level = "DEBUG"
            audit.path = "audit.jsonl"
            metrics.token = "metrics-0123456789abcdef"
            [auth.anonymous]
            {callers(*names.split())}
            [upstreams.jira]
            url = "{upstream}"
            personal.headers.X-Key = "{{secret}}"
            [upstreams.old]
            url = "{fake.url}"
            personal.headers.Authorization = "Bearer {{secret}}"
            [upstreams.git]
            revision = "{LEGACY}"
            {CHILD}
            [apis.crm]
            spec = "api.json"
            base_url = "{fake.origin}"
            personal.headers.Authorization = "Token {{secret}}"
        """
        file = configured(folder, settings)
        one, two = (stack.enter_context(serve_http(file, env=KEY)) for _ in range(2))
        yield SimpleNamespace(one=one, two=two, fake=fake, folder=folder, file=file)


def assert_nowhere(site, secret):
    written = [site.one.log.encode(), site.two.log.encode()]
    written += [file.read_bytes() for file in site.folder.iterdir()]
    assert not any(secret.encode() in data for data in written)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_call_without_a_credential_names_a_command_that_works(site):
    peer = peer_of(site.one.url, "张三")
    command = f"ferrule connect {site.one.url} jira"
    assert command in peer.result("server/discover")["instructions"]
    assert tool_names(peer) <= {"crm_me", "task_status", "task_cancel"}
    assert command in peer.request("prompts/get", {"name": "jira_greet"})["error"]["message"]
    read = peer.request("resources/read", {"uri": "accounts://inbox"})
    assert command in read["error"]["message"]
    refused = peer.call("jira_key")
    assert refused["isError"]

    words = shlex.split(re.search("ferrule (connect .*)", text(refused))[1])
    env = {"FERRULE_TOKEN": token_of("张三")}
    done = run(*FERRULE, *words, "--secret-stdin", "--trace", env=env, input="\ufeffzs-key-1\r\n")
    assert done.stdout == "张三 is connected to jira.\n"
    assert "zs-key-1" not in done.stderr
    for url in (site.one.url, site.two.url):
        assert text(peer_of(url, "张三", LEGACY).call("jira_key")) == "zs-key-1"
    instructions = peer.result("server/discover")["instructions"]
    assert ("Mind the accounts." in instructions, command in instructions) == (True, False)
    assert "Mind" in peer_of(site.one.url, "张三", LEGACY).greeting["instructions"]
    assert peer.request("tools/call", {"name": "jira_nothing"})["error"]["code"] == -32602
    assert_nowhere(site, "zs-key-1")


def test_each_caller_has_their_own_lists_prompts_and_resources(site):
    for name in ("admin", "plain"):
        save(site.one.url, name, "jira", f"{name}-key")
    admin, plain = (peer_of(site.one.url, name) for name in ("admin", "plain"))
    assert tool_names(admin) - tool_names(plain) == {"jira_purge"}
    assert plain.result("tools/list")["cacheScope"] == "private"
    assert text(admin.call("jira_purge", project="p")) == "p is empty"
    assert "Unknown tool" in plain.request("tools/call", {"name": "jira_purge"})["error"]["message"]
    for peer, key in ((admin, "admin-key"), (plain, "plain-key")):
        assert key in str(peer.result("prompts/get", {"name": "jira_greet"}))
        for uri in ("accounts://inbox", "accounts://tickets/7"):
            assert key in peer.result("resources/read", {"uri": uri})["contents"][0]["text"]
        assert text(peer.call("jira_fail")) == "The key [redacted] may not do that."
    assert_nowhere(site, "admin-key")


def test_a_legacy_session_carries_one_credential(site):
    def call(name):
        return text(peer_of(site.one.url, name).call("old_hello"))

    for name in ("old1", "old2"):
        save(site.two.url, name, "old", f"{name}-key")
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(call, ["old1", "old2"] * 8))
    assert answers == ["Bearer old1-key", "Bearer old2-key"] * 8
    sent = [one.headers for one in site.fake.requests if one.headers["Mcp-Session-Id"]]
    pairs = {(one["Mcp-Session-Id"], one["Authorization"]) for one in sent}
    assert len(pairs) == len(dict(pairs)) == 2


def test_each_caller_has_a_subprocess_that_ends_when_the_credential_is_removed(site):
    pids = {}
    for name in ("env1", "env2"):
        save(site.one.url, name, "git", f"{name} $(id) {{secret}} 密钥")
        peer = peer_of(site.one.url, name)
        assert text(peer.call("git_key")) == f"{name} $(id) {{secret}} 密钥"
        pids[name] = int(text(peer.call("git_pid")))
    done = connect(site.two.url, "env1", "git", "--forget")
    assert done.stdout == "The credential of env1 for git is removed.\n"
    assert "ferrule connect" in text(peer_of(site.one.url, "env1").call("git_key"))
    wait_until(lambda: not psutil.pid_exists(pids["env1"]))
    assert int(text(peer_of(site.one.url, "env2").call("git_pid"))) == pids["env2"]


def test_a_wrong_secret_is_not_repeated_and_leaves_the_gateway_healthy(site):
    secret = "wrong-" + "0123456789" * 40
    peer = peer_of(site.one.url, "wrong")
    for name, tool in (("old", "old_hello"), ("git", "git_key"), ("crm", "crm_me")):
        save(site.one.url, "wrong", name, secret)
        said = text(peer.call(tool))
        assert said.endswith(f"ferrule connect {site.one.url} {name}")
        assert secret[:20] not in said
    site.one.logged(r"Upstream old \(for 'wrong'\) is down: .*No such key: Bearer \[redacted\]")
    site.one.logged(r"Upstream git \(for 'wrong'\) is down: .*The key \[redacted\] is not known")
    assert_nowhere(site, secret[:20])
    origin = site.one.url.removesuffix("/mcp")
    assert Reply("GET", f"{origin}/health").json["status"] == "ok"
    assert Reply("GET", f"{origin}/ready").json == {"status": "ready"}
    hand_over(site.one.url, "wrong", "git", "forget")
    save(site.two.url, "wrong", "old", "right")
    assert text(peer.call("old_hello")) == "Bearer right"


def test_only_the_owner_hears_of_changes(site):
    with peer_of(site.one.url, "hears") as peer, peer_of(site.one.url, "deaf") as other:
        save(site.one.url, "deaf", "jira", "deaf-key")
        tool_names(other)  # The first tool that starts tasks changes every caller's list.
        peer.listen()
        other.listen("accounts://inbox")
        save(site.two.url, "hears", "jira", "hears-key")
        peer.hear("notifications/tools/list_changed")
        other.call("jira_touch")
        assert other.heard.get(timeout=PATIENCE)["method"] == "notifications/resources/updated"


async def test_a_task_is_followed_on_another_worker(site):
    save(site.one.url, "task", "jira", "task-key")
    tasks = {"extensions": {"io.modelcontextprotocol/tasks": {}}, "elicitation": {"form": {}}}
    id = peer_of(site.one.url, "task", capabilities=tasks).call("jira_export")["taskId"]
    stranger = peer_of(site.two.url, "new", capabilities=tasks)
    assert "no task" in stranger.request("tasks/get", {"taskId": id})["error"]["message"]
    async with Client(site.two.url, auth=token_of("task"), on_elicit=lambda _: True) as client:
        assert (await client.resume_task(id)).text == "exported: True"
    peer = peer_of(site.one.url, "task", LEGACY)
    peer.answer = lambda *_: accept(value=True)
    assert "task_status" in tool_names(peer)
    assert text(peer.call("jira_export")) == "exported: True"


def test_a_legacy_subprocess_asks_its_owner_who_answers_at_another_worker(site):
    save(site.one.url, "asks", "git", "asks-key")
    peer = peer_of([site.one.url, site.two.url], "asks")
    peer.answer = lambda *_: accept(value=True)
    assert text(peer.call("git_confirm")) == "asks-key says True"
    url, token = site.one.url.replace("/mcp", "/metrics"), bearer("metrics-0123456789abcdef")
    assert b'tool="git_confirm"' in Reply("GET", url, headers=token).body


def test_an_api_gets_each_callers_secret(site):
    first, second = (peer_of(site.two.url, name) for name in ("api1", "api2"))
    save(site.one.url, "api1", "crm", "api1-key")
    assert json.loads(text(first.call("crm_me")))["key"] == "Token api1-key"
    assert text(second.call("crm_me")).endswith(f"ferrule connect {site.two.url} crm")
    save(site.one.url, "api1", "crm", "api1-new")
    assert json.loads(text(first.call("crm_me")))["key"] == "Token api1-new"


@pytest.mark.parametrize(
    ("name", "fields", "problem"),
    [
        ("jira", {"secret": " \n"}, "is empty"),
        ("jira", {"secret": "a\r\nX-Admin: 1"}, "line break"),
        ("git", {"secret": "a\0b"}, "invisible character"),
        ("jira", {"secret": "密钥"}, "must be ASCII"),
        ("jira", {"secret": "a" * 8001}, "longer than 8000"),
        ("jira", {"secret": 5}, "The request is not valid"),
        ("jiira", {"secret": "a"}, "Did you mean 'jira'"),
        ("jira", {"action": "begin_login", "port": 1}, "takes a secret"),
    ],
)
def test_bad_input_is_refused_and_the_credential_stays(site, name, fields, problem):
    save(site.one.url, "odd", "jira", "odd-key")
    reply = hand_over(site.one.url, "odd", name, **fields)
    assert (reply.status, problem in reply.error) == (400, True), reply.error
    assert text(peer_of(site.one.url, "odd").call("jira_key")) == "odd-key"


def test_the_route_needs_a_named_caller_and_checks_the_origin(site):
    url, body = f"{site.one.url}/credentials", {"action": "save", "name": "jira", "secret": "a"}
    assert post(url, body, bearer("unknown")).status == 401
    assert "has no name" in post(url, body).error
    assert post(url, body, bearer(token_of("new")) | {"Origin": "https://a.example"}).status == 403
    assert "has no name" in text(HttpPeer(site.one.url, MODERN).call("jira_key"))


def test_the_command_asks_for_the_secret_without_showing_it(site):
    terminal, inner = os.openpty()
    argv = [*FERRULE, "connect", site.one.url, "jira", "--token", token_of("types")]
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), inner)
    with subprocess.Popen(argv, start_new_session=True, **ends) as command:
        os.close(inner)
        shown = b""
        while b"Your secret for jira" not in shown:
            shown += os.read(terminal, 1000)
        wait_until(lambda: not termios.tcgetattr(terminal)[3] & termios.ECHO)
        os.write(terminal, b"typed-key\n")
        while b"is connected" not in shown:
            shown += os.read(terminal, 1000)
    os.close(terminal)
    assert (command.returncode, b"typed-key" in shown) == (0, False)
    assert text(peer_of(site.one.url, "types").call("jira_key")) == "typed-key"


def test_the_command_explains_what_is_wrong(site, upstream):
    no_terminal = connect(site.one.url, "new", "jira")
    assert (no_terminal.returncode, "--secret-stdin" in no_terminal.stderr) == (2, True)
    no_route = connect(upstream, "new", "jira")
    assert (no_route.returncode, "takes no personal" in no_route.stderr) == (1, True)


def test_check_and_doctor_find_nothing_down(site):
    done = run(*FERRULE, "check", site.file, "--as", "new", "--json", env=KEY)
    assert done.returncode == 0, done.stdout
    assert "each caller has a credential" in done.stdout
    assert '"jira_*"' in done.stdout
    report = peer_of(site.one.url, "new").result("ferrule/health")
    assert report["notUp"] == {}


def test_subprocesses_are_bounded_and_idle_ones_end(tmp_path):
    names = ["a", "b", "c"]
    limits = "personal.max_callers = 2\npersonal.idle_seconds = 2"
    file = configured(tmp_path, f"{callers(*names)}[upstreams.git]{CHILD}{limits}")
    with serve_http(file) as gateway, ThreadPoolExecutor(6) as threads:
        gateway.logged("Set FERRULE_SECRET")

        def children():
            return len(gateway.children(SERVERS / "accounts.py"))

        for name in names:
            save(gateway.url, name, "git", name)
        names *= 2
        calls = [threads.submit(peer_of(gateway.url, one).call, "git_key") for one in names]
        counts = set()
        wait_until(lambda: counts.add(children()) or all(call.done() for call in calls))
        assert [text(call.result()) for call in calls] == names
        assert max(counts) == 2
        wait_until(lambda: not children())


def test_roles_rules_and_search_apply_through_reloads(upstream, store_url, tmp_path):
    def settings(more=""):
        return f"""
            server.store = '{store_url}'
            search.tools = true
            {callers(admin=", roles = ['lead']", plain=", roles = ['lead']", no=", roles = ['x']")}
            [roles.lead]
            tools = ["jira_*"]
            deny = ["jira_fail"]
            arguments.jira_purge.project.one_of = ["test"]
            [roles.x]
            tools = ["other"]
            [upstreams.jira]
            url = "{upstream}"
            personal.headers.X-Key = "{{secret}}"
            {more}
        """

    def found(peer, query):
        tools = peer.call("search_tools", query=query)["structuredContent"]["tools"]
        return [tool["name"] for tool in tools]

    with serve_http(configured(tmp_path, settings()), env=KEY) as gateway:
        admin, plain, no = (peer_of(gateway.url, name) for name in ("admin", "plain", "no"))
        assert "ferrule connect" in text(admin.call("call_read_only_tool", name="jira_key"))
        for name in ("admin", "plain", "no"):
            save(gateway.url, name, "jira", f"{name}-key")
        assert found(admin, "delete tickets")[0] == "jira_purge"
        assert "jira_purge" not in found(plain, "delete tickets")
        assert found(no, "credential") == []
        assert "jira_fail" not in found(admin, "credential")
        assert "Unknown tool" in text(no.call("call_tool", name="jira_key"))
        assert "nearest are: jira_key" in text(plain.call("call_tool", name="jira_kee"))
        assert admin.call("jira_purge", project="live")["isError"]
        assert text(admin.call("jira_purge", project="test")) == "test is empty"
        for number, more in enumerate(["[policy]\nrate = '999/minute'", "timeout = 9"], 1):
            configured(tmp_path, settings(more))
            gateway.popen.send_signal(signal.SIGHUP)
            gateway.logged("configuration is reloaded", number)
            assert text(plain.call("call_read_only_tool", name="jira_key")) == "plain-key"
            gateway.logged(r"\(for 'plain'\) is up", number)
            assert gateway.log.count("(for 'plain') is up") == number
        assert hand_over(gateway.url, "plain", "jira", "forget").json["removed"]
        assert "ferrule connect" in text(plain.call("jira_key"))

        # Another host under the same name is not sent the secret.
        configured(
            tmp_path, settings().replace(upstream, upstream.replace("127.0.0.1", "localhost"))
        )
        gateway.popen.send_signal(signal.SIGHUP)
        gateway.logged("configuration is reloaded", 3)
        assert "ferrule connect" in text(admin.call("jira_key"))
    assert "WARNING" not in gateway.log


def test_pins_hold_for_each_callers_lists(upstream, tmp_path):
    settings = f"""
        server = {{ store = "sqlite:///state.db", pins = "pins.json", watch = true }}
        {callers("admin", "plain")}
        [upstreams.jira]
        url = "{upstream}"
        personal.headers.X-Key = "{{secret}}"
    """
    file = configured(tmp_path, settings)
    unread = run(*FERRULE, "pin", file, env=KEY)
    assert (unread.returncode, "Add --as" in unread.stderr) == (1, True)
    with serve_http(file, env=KEY) as gateway:
        admin = peer_of(gateway.url, "admin")
        for name in ("admin", "plain"):
            save(gateway.url, name, "jira", f"{name}-key")
        assert not [name for name in tool_names(admin) if name.startswith("jira_")]
        assert "Mind" not in admin.result("server/discover").get("instructions", "")
        done = run(*FERRULE, "pin", file, "--as", "plain", env=KEY)
        assert done.returncode == 0, done.stderr
        gateway.logged("configuration is reloaded")
        assert text(admin.call("jira_key")) == "admin-key"
        assert "Mind" in admin.result("server/discover")["instructions"]
        assert "jira_purge" not in tool_names(admin)
        assert "error" in admin.request("tools/call", {"name": "jira_purge"})
        gateway.logged("withheld the tool jira_purge")


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ("url = 'http://a'\npersonal = {}", "give exactly one of headers, env and oauth"),
        ("url = 'http://a'\npersonal.headers.X = 'fixed'", r"write \{secret\}"),
        ("url = 'http://a'\npersonal.headers.X = '{token}'", r"only \{secret\}"),
        ("url = 'http://a'\npersonal.env.X = '{secret}'", "With command, use personal.env"),
        ("command = 'a'\npersonal.oauth = true", "With url, use personal.headers"),
        (
            "url = 'http://a'\npersonal.oauth = true\nheaders.authorization = 'a'",
            "Remove it from headers",
        ),
        ("url = 'http://a'\npersonal.oauth.client_secret = 'a'", "needs client_id"),
    ],
)
def test_a_mistake_is_refused_at_start(tmp_path, keys, problem):
    with pytest.raises(SetupError, match=problem):
        config.load(configured(tmp_path, f"[upstreams.a]\n{keys}"), {})


def test_a_secret_is_hidden_wherever_an_excerpt_cuts_it():
    secret = "abcdefghijklmnopqrstuvwxyz"
    for size in range(8, len(secret) + 1):
        for part in (secret[:size], secret[-size:]):
            assert redaction.without(f"<{part}> {part}", [secret]) == "<[redacted]> [redacted]"
