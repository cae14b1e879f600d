"""A new configuration takes over while the server runs."""

import asyncio
import gc
import json
import os
import signal
import sys
import threading
import weakref

import pexpect
import psutil
import pytest

from ferrule import Server
from ferrule.app import config, logs
from ferrule.app.application import build
from ferrule.app.reload import ConfigSource, Reloader
from ferrule.app.running import running
from ferrule.app.server import definition_of
from ferrule.core.call import Call, set_scope
from ferrule.core.scope import RequestScope

from support import processes
from support.http import post
from support.peers import (
    LEGACY,
    MODERN,
    HttpPeer,
    SsePeer,
    StdioPeer,
    accept,
    bearer,
    mirror,
    modern,
    post_modern,
    text,
    tool,
)
from support.processes import (
    FERRULE,
    IS_WINDOWS,
    PATIENCE,
    SERVERS,
    Process,
    serve_http,
    serve_stdio,
)

pytestmark = pytest.mark.slow

APP = "reloading.py"
TOKEN = "a-token-that-is-long-enough"
CHANGED = "notifications/tools/list_changed"


def configured(folder, text, app=None):
    """Windows has no SIGHUP, so there every file is watched."""
    watch = "server.watch = true\n" if IS_WINDOWS and "server.watch" not in text else ""
    return processes.configured(folder, watch + text, app)


def command(name):
    argv = ["cmd", "/c", "echo", name] if IS_WINDOWS else ["echo", name]
    return f"commands.{name} = {{ description = 'Say it.', argv = {argv} }}\n"


def upstream(name, version="1", revision=MODERN):
    argv = [*FERRULE[1:], "run", str(SERVERS / APP)]
    return (
        f"upstreams.{name}.command = '{sys.executable}'\n"
        f"upstreams.{name}.args = {json.dumps(argv)}\n"
        f"upstreams.{name}.env.VERSION = '{version}'\n"
        f"upstreams.{name}.revision = '{revision}'\n"
    )


def alice(role):
    return f"auth.tokens.alice = {{ token = '{TOKEN}', roles = ['{role}'] }}\n"


def names(peer):
    return {one["name"] for one in peer.result("tools/list")["tools"]}


def reload(process, folder, settings, workers=1, app=APP, outcome="configuration is reloaded"):
    before = process.log.count(outcome)
    configured(folder, settings, app)
    if not IS_WINDOWS:
        process.popen.send_signal(signal.SIGHUP)
    process.logged(outcome, before + workers)


@pytest.mark.parametrize("revision", [MODERN, LEGACY])
@pytest.mark.parametrize("transport", ["stdio", "http", "sse"])
def test_a_client_stays_connected_and_hears_of_the_change(tmp_path, transport, revision):
    file = configured(tmp_path, command("old"), APP)
    with (serve_stdio if transport == "stdio" else serve_http)(file) as process:
        if transport == "stdio":
            peer = StdioPeer(process, revision)
        elif transport == "http":
            peer = HttpPeer(process.url, revision)
        else:
            peer = SsePeer(process.url.replace("/mcp", "/sse"), revision)
        with peer:
            peer.listen("note://a")
            pid = text(peer.call("pid"))
            reload(process, tmp_path, command("new"))
            heard = {peer.heard.get(timeout=PATIENCE)["method"] for _ in range(4)}
            assert heard >= {CHANGED, "notifications/resources/updated"}
            assert names(peer) & {"old", "new"} == {"new"}
            assert text(peer.call("new")).startswith("new")
            assert text(peer.call("pid")) == pid
            peer.call("touch", name="a")
            assert peer.hear("notifications/resources/updated")["uri"] == "note://a"
    assert process.log.count("lifespan begins") == 1


def test_every_worker_reloads(tmp_path):
    roles = "roles.low.tools = ['pid']\nroles.high.tools = ['*']\n"
    file = configured(tmp_path, roles + alice("low"), APP)
    with serve_http(file, "--workers", "2") as process:
        peer = HttpPeer(process.url, token=TOKEN)
        assert names(peer) == {"pid"}
        reload(process, tmp_path, roles + alice("high"), workers=2)
        assert {text(peer.call("whoami")) for _ in range(10)} == {"high"}


def test_only_a_changed_upstream_is_restarted_and_its_calls_finish(tmp_path):
    file = configured(tmp_path, upstream("same") + upstream("other") + upstream("gone"))
    with serve_http(file) as process, HttpPeer(process.url, MODERN) as peer:
        pids = {name: text(peer.call(f"{name}_pid")) for name in ("same", "other", "gone")}
        params = tool("other_hold", until=str(tmp_path / "go")) | {"_meta": {"progressToken": 1}}
        held = peer.start("tools/call", params)
        peer.hear("notifications/progress")
        replaced = [psutil.Process(int(pids[name])) for name in ("other", "gone")]

        reload(process, tmp_path, upstream("same") + upstream("other", "2"), app=None)
        assert text(peer.call("same_pid")) == pids["same"]
        assert text(peer.call("other_pid")) != pids["other"]
        assert "gone_pid" not in names(peer)
        (tmp_path / "go").touch()
        assert text(held.result(PATIENCE)["result"]) == pids["other"]
        assert psutil.wait_procs(replaced, PATIENCE)[1] == []


def test_a_question_of_a_replaced_upstream_can_still_be_answered(tmp_path):
    file = configured(tmp_path, upstream("up", revision=LEGACY))
    with serve_http(file) as process, HttpPeer(process.url, MODERN) as peer:

        def answer(*question):
            reload(process, tmp_path, upstream("up", "2", LEGACY), app=None)
            peer.call("up_pid")
            return accept(value="me")

        peer.answer = answer
        assert text(peer.call("up_ask")) == "me"


def test_a_task_runs_on_and_a_call_is_audited_where_it_began(tmp_path):
    file = configured(tmp_path, "audit.path = 'first.jsonl'", APP)
    with serve_http(file) as process, HttpPeer(process.url) as peer:
        until = str(tmp_path / "go")
        calls = [peer.start("tools/call", tool(n, until=until)) for n in ("hold", "hold_as_task")]
        process.logged("holding", 2)
        reload(process, tmp_path, "audit.path = 'second.jsonl'")
        (tmp_path / "go").touch()
        pid = text(peer.call("pid"))
        assert [text(call.result(PATIENCE)["result"]) for call in calls] == [pid, pid]

    def called(name):
        lines = map(json.loads, (tmp_path / name).read_text().splitlines())
        return {line["tool"] for line in lines if line.get("method") == "tools/call"}

    assert (called("first.jsonl"), called("second.jsonl")) == ({"hold", "hold_as_task"}, {"pid"})
    assert process.log.count("holding") == 2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("[broken", "not valid TOML"),
        ("server.wach = true", "Did you mean 'watch'"),
        ("commands.x = { description = '', argv = ['absent-program'] }", "cannot find"),
        (command("pid"), "that name is taken"),
        ("audit.path = 'absent/audit.jsonl'", "Cannot write"),
        (upstream("up") + "policy.confirm = ['up_pod']", "Did you mean 'up_pid'"),
    ],
    ids=["syntax", "key", "source", "clash", "audit", "rule"],
)
def test_a_bad_file_changes_nothing(tmp_path, settings, cause):
    with serve_http(configured(tmp_path, command("old"), APP)) as process:
        peer = HttpPeer(process.url)
        before = names(peer)
        reload(process, tmp_path, settings, outcome="was not reloaded")
        assert cause in process.log
        assert names(peer) == before
        assert text(peer.call("old")).startswith("old")
        assert psutil.wait_procs(process.children(SERVERS / APP), PATIENCE)[1] == []
        reload(process, tmp_path, command("new"))
        assert "new" in names(peer)


@pytest.mark.posix
def test_a_file_that_is_cut_short_opens_nothing_and_its_end_is_noticed(tmp_path):
    watch, role = "server.watch = true\n", "roles.low.tools = ['pid']\n"
    with serve_http(configured(tmp_path, watch + alice("low") + role, APP)) as process:
        peer = HttpPeer(process.url, token=TOKEN)
        for part, cause in ("", "no credentials"), (watch + alice("low"), "defines no roles"):
            configured(tmp_path, part, APP)
            process.logged(f"was not reloaded.*{cause}")
            assert post_modern(process.url, "tools/list").status == 401
            assert names(peer) == {"pid"}
        configured(tmp_path, alice("low") + role, APP)
        process.logged("only at a restart: server.watch\n.*is reloaded")
        configured(tmp_path, "auth.anonymous.roles = ['low']\n" + role, APP)
        process.logged("is reloaded", 2)
        assert names(HttpPeer(process.url)) == {"pid"}
        reload(process, tmp_path, "")
        assert "whoami" in names(HttpPeer(process.url))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [("", "nothing to serve"), ("server.name = 'other'\n" + command("new"), "server.name changes")],
    ids=["empty", "renamed"],
)
def test_a_server_without_a_script_keeps_its_sources_and_its_store(tmp_path, settings, cause):
    with serve_http(configured(tmp_path, command("old"))) as process:
        peer = HttpPeer(process.url)
        reload(process, tmp_path, settings, app=None, outcome="was not reloaded")
        assert cause in process.log
        assert names(peer) == {"old"}


@pytest.mark.posix
def test_a_worker_that_starts_later_keeps_the_path_the_store_and_the_credentials(tmp_path):
    def settings(name):
        return f"server.path = '/{name}'\nserver.store = 'sqlite:///{name}.db'\n"

    def kill_workers():
        for worker in psutil.Process(process.pid).children():
            worker.kill()

    file = configured(tmp_path, settings("first") + alice("any"), APP)
    with serve_http(file, "--workers", "2") as process:
        peer = HttpPeer(process.url, token=TOKEN)
        configured(tmp_path, settings("second"), APP)
        kill_workers()
        process.logged("ferrule: The file asks for no credentials")
        configured(tmp_path, settings("second") + alice("any"), APP)
        process.logged("Serving on", 2)
        assert text(peer.call("whoami")) == "any"
        reload(process, tmp_path, settings("second"), workers=2)
        kill_workers()
        process.logged("Serving on", 3)
        assert "pid" in names(HttpPeer(process.url))
    assert not (tmp_path / "second.db").exists()


def test_a_setting_that_needs_a_restart_is_named_and_the_rest_applies(tmp_path):
    with serve_http(configured(tmp_path, "", APP)) as process:
        peer = HttpPeer(process.url)
        fixed = "server.path = '/other'\nlimits.calls = 5\ntasks.keep = 5\n"
        reload(process, tmp_path, fixed + command("new") + "logging.level = 'debug'")
        assert "only at a restart: server.path, limits.calls, tasks.keep\n" in process.log
        assert "new" in names(peer)
        process.logged("DEBUG .*tools/list")


async def test_a_public_port_cannot_lose_its_credentials(tmp_path, caplog, monkeypatch):
    """In this process, where no port is opened."""
    monkeypatch.setattr(logs, "set_up", lambda table: None)
    file = configured(tmp_path, alice("any") + "roles.any = {}")
    flags = {"transport": "http", "host": "0.0.0.0", "store": f"sqlite:///{tmp_path}/state.db"}
    source = ConfigSource(lambda: config.load(file, flags), [file])
    application = build(definition_of(Server("public")), source.read())
    logged = asyncio.Queue()
    monkeypatch.setattr(caplog.handler, "emit", lambda one: logged.put_nowait(one.getMessage()))
    async with running(application, shared=True) as started:
        reloader = Reloader(started, source, owns_process=True)
        async with reloader.active():
            configured(tmp_path, "")
            reloader.request()
            assert "anyone who reaches the port" in await logged.get()
        assert started.application is application


async def test_an_earlier_application_is_freed(tmp_path):
    def load(number):
        settings = f"files.root = '.'\nroles.all = {{ tools = ['*'], rate = '{number}/second' }}\n"
        settings += "auth.stdio.roles = ['all']\naudit.path = 'audit.jsonl'\nsearch.tools = true"
        flags = {"store": f"sqlite:///{tmp_path}/state.db"}
        return config.load(configured(tmp_path, settings), flags)

    definition = definition_of(Server("freed"))
    earlier = weakref.WeakSet()
    async with running(build(definition, load(100)), shared=True) as started:
        for number in range(101, 104):
            await started.replace(build(definition, load(number), started.application))
            earlier.update([started.service.registry, started.service.registry.providers[1]])
            for method, params in ("tools/list", {}), ("tools/call", tool("list_dir")):
                call = Call(method, params, MODERN, {}, lambda *_: None)
                set_scope(call, RequestScope(started.service.local_caller))
                await started.service.handler(call)
        await started.replace(build(definition, load(1), started.application))
        async with asyncio.timeout(PATIENCE):
            while earlier:
                await asyncio.sleep(0.05)
                gc.collect()


def test_a_stream_is_judged_by_the_new_rules(tmp_path):
    def settings(*resources):
        return alice("staff") + f"roles.staff = {{ tools = ['*'], resources = {list(resources)} }}"

    file = configured(tmp_path, settings("note://*"), APP)
    with serve_http(file) as process, HttpPeer(process.url, MODERN, token=TOKEN) as peer:
        peer.listen("note://secret", "note://open")
        reload(process, tmp_path, settings("note://open"))
        assert peer.hear("notifications/resources/updated")["uri"] == "note://open"
        peer.call("touch", name="secret")
        peer.call("touch", name="open")
        assert peer.hear("notifications/resources/updated")["uri"] == "note://open"


@pytest.mark.parametrize("change", [alice("other"), "auth.tokens.bob.token = 'of-somebody-else'"])
def test_a_stream_ends_when_its_credentials_change(tmp_path, change):
    file = configured(tmp_path, alice("staff"), APP)
    with serve_http(file) as process, HttpPeer(process.url, MODERN, token=TOKEN) as peer:
        listening = peer.listen()
        reload(process, tmp_path, change)
        assert listening.result(PATIENCE)["result"]["resultType"] == "complete"


def test_the_stdio_client_gets_its_new_role(tmp_path):
    roles = "roles.low.tools = ['pid']\nroles.high.tools = ['*']\n"
    with serve_stdio(configured(tmp_path, roles + "auth.stdio.roles = ['low']", APP)) as process:
        peer = StdioPeer(process)
        assert names(peer) == {"pid"}
        reload(process, tmp_path, roles + "auth.stdio.roles = ['high']")
        assert text(peer.call("whoami")) == "high"


def test_no_call_fails_during_reloads(tmp_path):
    failures, is_done = [], threading.Event()

    def keep_calling(name):
        while not is_done.is_set():
            message = modern("tools/call", tool(name))
            reply = post(url, message, mirror(message) | bearer(TOKEN))
            last = list(reply.messages())[-1]
            if "result" not in last or last["result"].get("isError"):
                failures.append(last)

    def settings(number):
        rules = f"roles.staff = {{ tools = ['*'], rate = '{100_000 + number}/second' }}\n"
        # A reload waits only 10 s for an upstream. This one starts quickly, also under load.
        table = f"[upstreams.up]\ncommand = '{sys.executable}'\nargs = ['{SERVERS / 'old.py'}']\n"
        return alice("staff") + rules + table + f"env.VERSION = '{number}'"

    with serve_http(configured(tmp_path, settings(0), APP)) as process:
        url, peer = process.url, HttpPeer(process.url, MODERN, token=TOKEN)
        peer.call("up_facts")
        callers = [threading.Thread(target=keep_calling, args=[one]) for one in ("pid", "up_facts")]
        for caller in callers:
            caller.start()
        try:
            for number in range(1, 4):
                reload(process, tmp_path, settings(number))
                assert peer.call("up_facts")["structuredContent"]["env"]["VERSION"] == str(number)
        finally:
            is_done.set()
            for caller in callers:
                caller.join()
    assert failures == []


def test_an_edit_is_watched_for(tmp_path):
    with serve_http(configured(tmp_path, "server.watch = true", APP)) as process:
        peer = HttpPeer(process.url)
        configured(tmp_path, "server.watch = true\n[broken", APP)
        process.logged("was not reloaded")
        configured(tmp_path, "server.watch = true\n" + command("new"), APP)
        process.logged("is reloaded")
        assert "new" in names(peer)


@pytest.mark.posix
def test_a_link_that_is_swapped_as_kubernetes_does_it(tmp_path):
    def publish(version, settings):
        (tmp_path / version).mkdir()
        configured(tmp_path / version, "server.watch = true\n" + upstream("up") + settings)
        (tmp_path / "..next").symlink_to(version)
        os.replace(tmp_path / "..next", tmp_path / "..data")

    publish("..2026_01", "")
    (tmp_path / "config.toml").symlink_to("..data/config.toml")
    with serve_http(tmp_path / "config.toml") as process:
        peer = HttpPeer(process.url)
        pid = text(peer.call("up_pid"))
        publish("..2026_02", command("new"))
        (tmp_path / "..2026_01/config.toml").unlink()
        (tmp_path / "..2026_01").rmdir()
        process.logged("is reloaded")
        assert text(peer.call("new")).startswith("new")
        assert text(peer.call("up_pid")) == pid


@pytest.mark.posix
def test_an_mcp_servers_file_is_read_again(tmp_path):
    def write(name):
        entry = {"command": sys.executable, "args": [str(SERVERS / APP)]}
        (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {name: entry}}))

    write("first")
    with serve_http("mcp.json", cwd=tmp_path) as process:
        peer = HttpPeer(process.url)
        write("second")
        process.popen.send_signal(signal.SIGHUP)
        process.logged("is reloaded")
        assert names(peer) & {"first_pid", "second_pid"} == {"second_pid"}


def test_a_mounted_server_watches_its_file(tmp_path):
    file = configured(tmp_path, "server.watch = true")
    (tmp_path / "host.py").write_text(
        "import logging\nfrom reloading import server\nlogging.basicConfig(level='INFO')\n"
        f"app = server.asgi(config={str(file)!r})"
    )
    path = os.pathsep.join([str(SERVERS), *sys.path])
    argv = [sys.executable, "-m", "uvicorn", "host:app", "--port", "0", "--no-access-log"]
    with Process(*argv, cwd=tmp_path, env={"PYTHONPATH": path}) as process:
        url = process.url + "/mcp"
        configured(tmp_path, "server.watch = true\n" + alice("any"))
        process.logged("is reloaded")
        assert post_modern(url, "tools/list").status == 401


@pytest.mark.parametrize("workers", ["1", "2"])
@pytest.mark.posix
def test_closing_the_terminal_still_ends_the_server(workers):
    argv = [*FERRULE[1:], "run", str(SERVERS / APP), "--transport", "http", "--port", "0"]
    child = pexpect.spawn(
        sys.executable,
        [*argv, "--workers", workers],
        timeout=PATIENCE,
        # The tests themselves may run under nohup.
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    try:
        child.expect("Serving")
        child.kill(signal.SIGHUP)
        child.expect("is reloaded")
        child.ptyproc.fileobj.close()
        assert child.wait() is not None
    finally:
        child.close(force=True)


@pytest.mark.parametrize("serve", [serve_http, serve_stdio])
def test_new_code_serves_while_a_call_finishes_on_the_old(tmp_path, serve):
    (tmp_path / "app").mkdir()
    script = tmp_path / "app/server.py"
    source = (SERVERS / APP).read_text()
    script.write_text(source)
    with serve(script, "--reload") as process:
        peer = HttpPeer(process.url) if serve is serve_http else StdioPeer(process)
        old = text(peer.call("pid"))
        held = peer.start("tools/call", tool("hold", until=str(tmp_path / "go")))
        process.logged("holding")

        script.write_text("def broken(")
        process.logged("The earlier code still serves")
        assert text(peer.call("pid")) == old

        script.write_text(source)
        process.logged("Serving on", 2)
        assert text(peer.call("pid")) != old
        assert not held.done()
        (tmp_path / "go").touch()
        assert text(held.result(PATIENCE)["result"]) == old
        assert peer.strays == []
