"""What a release has stored must open in every later one. Each folder here is one format, as
tests/servers/jobs.py or a command left it. Add folders; never change one."""

import contextlib
import json
import sqlite3
from pathlib import Path

import msgspec
import pytest
from redis import Redis

from ferrule import Client, ProtocolError, ToolError
from ferrule.app import stores
from ferrule.client.auth import saved
from ferrule.credentials.vault import Owner, Vault
from ferrule.guard import token_table

from support import peers
from support.http import post
from support.peers import bearer, post_modern, rpc, tool
from support.processes import FERRULE, ROOT, SERVERS, configured, program, run, serve_http

formats = pytest.mark.parametrize(
    "folder", [Path(__file__).with_name(name) for name in "12"], ids=lambda one: one.name
)


def restore(folder, store_url):
    """Fill a store from a sample. Returns what the sample's test must know."""
    kind = store_url.partition(":")[0]
    if kind == "sqlite":
        with contextlib.closing(sqlite3.connect(store_url.removeprefix("sqlite:///"))) as db:
            db.executescript((folder / "store.sql").read_text("utf-8"))
    else:
        with Redis.from_url(store_url) as redis:
            for line in (folder / "redis.jsonl").read_text().splitlines():
                redis.execute_command(*(word.encode("latin-1") for word in json.loads(line)))
    return json.loads((folder / "ids.json").read_text("utf-8"))[kind]


@formats
async def test_a_store_keeps_its_tasks_and_sessions(folder, store_url):
    ids = restore(folder, store_url)
    with serve_http(SERVERS / "jobs.py", "--store", store_url) as process:
        async with Client(process.url, on_elicit=lambda question: question.message) as client:
            assert (await client.resume_task(ids["done"])).data["doubled"] == 8
            assert (await client.resume_task(ids["asking"])).text == "一 Inside? Again? True"
            if "bulky" in ids:
                assert (await client.resume_task(ids["bulky"])).data == [5000, 5, ids["pid"]]
        for session, status in [("live", 200), ("ended", 404)]:
            assert post(process.url, rpc("ping"), {"Mcp-Session-Id": ids[session]}).status == status


def format_of(store_url):
    if store_url.startswith("sqlite"):
        with contextlib.closing(sqlite3.connect(store_url.removeprefix("sqlite:///"))) as db:
            return db.execute("PRAGMA user_version").fetchone()[0]
    with Redis.from_url(store_url) as redis:
        (key,) = redis.keys("*:format")
        return int(redis.get(key))


@pytest.mark.slow
def test_only_a_server_converts_a_store(store_url, tmp_path):
    restore(Path(__file__).with_name("1"), store_url)
    settings = f"""
        server.store = '{store_url}'
        upstreams.jira = {{ command = 'unused', personal.env.TOKEN = '{{secret}}' }}
        [auth.issued]"""
    config = configured(tmp_path, settings, "jobs.py")

    def ferrule(*words):
        return run(*FERRULE, *words, cwd=tmp_path)

    secret = ferrule("token", "create", "alice").stdout.strip()
    assert "alice" in ferrule("token", "list").stdout
    assert "alice (roles: none)" in ferrule("check", "--as", "alice").stdout
    assert "has not run `ferrule connect`" in ferrule("pin", "--as", "alice").stderr
    assert ferrule("token", "create", "bob").returncode == 0
    assert ferrule("token", "revoke", "bob", "--forget").returncode == 0
    assert format_of(store_url) == 1
    with serve_http(config) as process:
        assert post_modern(process.url, "tools/list", headers=bearer(secret)).status == 200
    assert (format_of(store_url), process.log.count("is converted")) == (2, 1)


async def test_a_store_keeps_its_issued_tokens(store_url, tmp_path):
    tokens = restore(Path(__file__).with_name("tokens-1"), store_url)
    config = configured(tmp_path, f"server.store = '{store_url}'\n[auth.issued]", "shop.py")
    with serve_http(config) as process:
        replies = {
            name: post_modern(process.url, "tools/call", tool("whoami"), bearer(token))
            for name, token in tokens.items()
        }
    assert peers.text(replies["李雷"].json["result"]) == "李雷 acme analyst,clerk"
    assert peers.text(replies["bob"].json["result"]) == "bob None "
    assert "has expired" in replies["expired"].error
    assert "revoked" in replies["revoked"].error

    store = stores.open_store(store_url, "shop", "")
    try:
        tokens = await token_table.read(store)
        assert [name for name in tokens if not tokens[name].has_expired] == ["bob", "李雷"]
    finally:
        await store.close()


async def test_a_store_keeps_its_personal_credentials(store_url, monkeypatch):
    key = restore(Path(__file__).with_name("credentials-1"), store_url)["key"]
    lei, bob = Owner("李雷", "acme"), Owner("bob", None)
    store = stores.open_store(store_url, "shop", "")

    def vault(source, secret=key):
        monkeypatch.setenv("FERRULE_SECRET", secret)
        return Vault(store, source)

    try:
        row, credential = await vault("jira").read(lei)
        assert (credential.host, credential.secret) == ("jira.example.com", "leis-secret")
        login = (await vault("wiki").read(lei)).credential.login
        assert (login.access_token, login.refresh_token) == ("access", "refresh")
        assert await vault("jira").read(Owner("李雷", None)) is None
        assert await vault("jira", "another key").read(lei) is None

        # Bob's is from before FERRULE_SECRET was set. Once read with that, it needs it.
        assert (await vault("jira", "").read(bob)).credential.secret == "bobs-secret"
        assert (await vault("jira").read(bob)).credential.secret == "bobs-secret"
        assert await vault("jira", "").read(bob) is None

        # A row that is copied to another owner does not open, and a newer one stays as it is.
        place, copy = ('credentials of "eve"', '["jira", null]'), msgspec.to_builtins(row)
        assert await store.swap(*place, None, copy)
        assert await vault("jira").read(Owner("eve", None)) is None
        assert await store.swap(*place, copy, {"version": 2})
        with pytest.raises(ToolError, match="A newer Ferrule"):
            await vault("jira").put(Owner("eve", None), credential)
        assert await store.read(place[0]) == {place[1]: {"version": 2}}
    finally:
        await store.close()


def test_a_login_and_the_default_store_are_found_where_they_were(tmp_path, monkeypatch):
    folder = Path(__file__).with_name("1")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    file = (
        tmp_path
        / "ferrule/credentials"
        / "4b246bc1a12459de3b1003951d2219e7"
        / "7a930d27a3f5c4643da88c1794444840.json"
    )
    file.parent.mkdir(parents=True)
    file.write_text(text := (folder / "login.json").read_text())
    login = saved.load("https://login.example.com", "https://mcp.example.com/mcp")
    assert msgspec.to_builtins(login).items() >= json.loads(text).items()
    assert (
        stores.default_path("我的 shop", "/srv/server.py")
        == tmp_path / "ferrule/我的-shop-4734503168dd.db"
    )


@pytest.mark.slow
async def test_tasks_that_the_release_is_running_go_on_after_an_upgrade(store_url, tmp_path):
    archive, gate = tmp_path / "release.tar", tmp_path / "gate"
    if run(program("git"), "archive", "-o", archive, "c75e2e3", "src", cwd=ROOT).returncode:
        pytest.skip("this checkout lacks the release's commit")
    assert run("tar", "xf", archive, cwd=tmp_path).returncode == 0
    (tmp_path / "config.toml").write_text("tasks.lease = 2\nlimits.drain_seconds = 0.5")
    options = SERVERS / "jobs.py", "--config", tmp_path / "config.toml", "--store", store_url

    with serve_http(*options, env={"PYTHONPATH": str(tmp_path / "src")}) as old:
        async with Client(old.url) as client:
            id = (await client.call_tool("staged", {"gate": gate}, detach=True)).task_id
            old.logged("began second")
            with serve_http(*options) as new:
                new.logged("began second")
                gate.touch()
                async with Client(new.url) as upgraded:
                    pids = (await upgraded.resume_task(id)).data
            assert pids == [old.popen.pid, new.popen.pid, new.popen.pid]
            assert (await client.call_tool("add", {"a": 5, "b": 3})).data == 8
            for attempt in (client.get_task(id), client.call_tool("double", {"number": 1})):
                with pytest.raises(ProtocolError, match="store is unavailable"):
                    await attempt
    assert ("began first" in old.log, "began third" in old.log) == (True, False)
