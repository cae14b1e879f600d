"""`ferrule token`, and the servers that accept its tokens."""

import contextlib
import json
import shutil
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.http import Reply, post
from support.peers import bearer, initialize, mirror, modern, post_modern, text, tool
from support.processes import (
    FERRULE,
    PATIENCE,
    ROOT,
    configured,
    run,
    serve_http,
    serve_stdio,
)
from support.services import paused

TABLES = """
auth.tokens.fixed.token = "a-token-from-the-file"
roles.analyst.tools = ["*"]
roles.clerk.tools = ["whoami"]
[auth.issued]
"""
WRONG = "ferrule_" + "x" * 43


def token(config, *words, **keywords):
    return run(*FERRULE, "token", *words, "--config", config, **keywords)


def create(config, name, *options, **keywords):
    done = token(config, "create", name, "--role", "analyst", *options, **keywords)
    assert (done.returncode, done.stdout.count("\n")) == (0, 1), done
    return done.stdout.strip()


def whoami(url, secret):
    return post_modern(url, "tools/call", tool("whoami"), bearer(secret))


def until_status(url, secret, status):
    deadline = time.monotonic() + PATIENCE
    while (reply := whoami(url, secret)).status != status:
        assert time.monotonic() < deadline, reply.body
        time.sleep(0.02)
    return reply


@contextlib.contextmanager
def streams(url, secret):
    """An open stream of each era."""
    headers = bearer(secret)
    listen = modern("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
    session = {"Mcp-Session-Id": post(url, initialize(), headers).headers["Mcp-Session-Id"]}
    with (
        post(url, listen, mirror(listen) | headers) as newest,
        Reply("GET", url, headers=headers | session) as legacy,
        Reply("GET", url[:-3] + "sse", headers=headers) as oldest,
    ):
        opened = [newest, legacy, oldest]
        assert all(one.streams and one.frame() for one in opened)
        yield opened


def records_read(client):
    return client.info("commandstats")["cmdstat_hgetall"]["calls"]


def wait_for_ends(opened):
    deadline = time.monotonic() + PATIENCE
    for stream in opened:
        while stream.frame():
            assert time.monotonic() < deadline


@pytest.mark.slow
def test_a_token_works_everywhere_until_it_is_revoked_or_expires(tmp_path, store_url):
    config = configured(tmp_path, f"server.store = '{store_url}'\n{TABLES}", "shop.py")
    with serve_http(config) as first, serve_http(config) as second:
        urls = first.url, second.url
        other = create(config, "bob")
        secret = create(config, "李雷", "--role", "clerk", "--tenant", "acme")
        for url in urls:
            assert text(whoami(url, secret).json["result"]) == "李雷 acme analyst,clerk"
        assert whoami(first.url, "a-token-from-the-file").status == 200
        assert [whoami(first.url, one).status for one in (WRONG, "wrong")] == [401, 401]

        with (
            streams(first.url, secret) as here,
            streams(second.url, secret) as there,
            streams(first.url, other) as untouched,
        ):
            with paused(second):
                assert token(config, "revoke", "李雷").returncode == 0
                wait_for_ends(here)
                assert "revoked" in whoami(first.url, secret).error
                time.sleep(1)  # The time that is promised, none of which the worker could use.
            assert whoami(second.url, secret).status == 401
            wait_for_ends(there)
            first.popen.send_signal(signal.SIGHUP)
            assert untouched[0].message()["method"] == "notifications/tools/list_changed"

            assert token(config, "revoke", "bob").returncode == 0  # It is heard after a reload.
            wait_for_ends(untouched)

        brief = create(config, "李雷", "--expires", "3s")
        with streams(first.url, brief) as opened:
            wait_for_ends(opened)
        assert "expired" in until_status(first.url, brief, 401).error
        assert "(expired)" in token(config, "list").stdout
        assert whoami(first.url, create(config, "李雷")).status == 200
        assert whoami(first.url, secret).status == 401
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"digest" in stored
    assert secret[8:].encode() not in stored + first.log.encode()


@pytest.mark.slow
def test_calls_and_wrong_tokens_do_not_reach_the_store_and_an_outage_is_bounded(tmp_path, redis):
    tables = f"server.store = '{redis.url}'\n{TABLES}"
    config = configured(tmp_path, tables, "shop.py")
    secret = create(config, "alice")
    with serve_http(config) as server, redis.client() as client, ThreadPoolExecutor(50) as pool:
        url = server.url
        assert whoami(url, secret).status == 200
        began, before = time.monotonic(), records_read(client)
        tried = [*(f"{WRONG}{number}" for number in range(150)), *[secret] * 150]
        statuses = list(pool.map(lambda one: whoami(url, one).status, tried))
        reads = records_read(client) - before
        assert statuses == [401] * 150 + [200] * 150
        assert 0 < reads <= 4 * (time.monotonic() - began) + 5  # Only the polls.

        with paused(redis.process):
            assert "store is unavailable" in until_status(url, WRONG, 503).error
            assert whoami(url, secret).status == 200
            configured(tmp_path, f"{tables}offline_seconds = 7200", "shop.py")
            server.popen.send_signal(signal.SIGHUP)
            server.logged("is reloaded")
            assert whoami(url, secret).status == 200
        until_status(url, WRONG, 401)

        configured(tmp_path, f"{tables}offline_seconds = 1", "shop.py")
        server.popen.send_signal(signal.SIGHUP)
        server.logged("is reloaded", 2)
        with streams(url, secret) as opened, paused(redis.process):
            wait_for_ends(opened)
            assert whoami(url, secret).status == 503
            assert whoami(url, "a-token-from-the-file").status == 200
        until_status(url, secret, 200)


SCRIPT = 'from ferrule import Server\nprint("hello")\nserver = Server("我的")\nserver.run()\n'


@pytest.mark.slow
@pytest.mark.parametrize("way", ["sources", "script", "other script", "variable"])
def test_the_command_finds_the_store_that_the_server_uses(tmp_path, way):
    config, target, options, env = tmp_path / "config.toml", tmp_path, [], {}
    config.write_text("files.root = '.'\n[auth.issued]")
    if way == "script":
        (tmp_path / "server.py").write_text(SCRIPT, "utf-8")
    elif way == "other script":
        (target := tmp_path / "app.py").write_text(SCRIPT, "utf-8")
        options = ["--target", target]
    elif way == "variable":
        env = {"FERRULE_STORE": f"sqlite:///{tmp_path}/named.db"}
    with serve_http(target, env=env) as server:
        secret = create("config.toml", "alice", *options, env=env, cwd=tmp_path)
        assert post_modern(server.url, "tools/list", headers=bearer(secret)).status == 200


@pytest.mark.slow
def test_mistakes_are_named_and_change_nothing(tmp_path):
    config = configured(tmp_path, f"server.store = 'sqlite:///state.db'\n{TABLES}", "shop.py")
    with ThreadPoolExecutor(3) as pool:
        racing = list(pool.map(lambda _: token(config, "create", "alice"), range(3)))
    assert sorted(done.returncode for done in racing) == [0, 2, 2]
    winner = min(racing, key=lambda done: done.returncode)
    assert "may use nothing" in winner.stderr
    before = token(config, "list", "--json").stdout
    for words, problem in [
        (["create", "alice"], "already has a token"),
        (["create", "fixed"], "[auth.tokens] already has"),
        (["create", "a\nb"], "NAME takes"),
        (["create", "bob", "--role", "analist"], "Did you mean 'analyst'?"),
        *((["create", "bob", "--expires", one], "such as 90d") for one in ("90", "0d", "3M")),
        (["revoke", "alicee"], "Did you mean 'alice'?"),
        (["revoke", "fixed"], "Remove it from [auth.tokens]"),
        (["revoke", winner.stdout.strip()], "and not the token"),
    ]:
        done = token(config, *words)
        assert (done.returncode, done.stdout) == (2, ""), words
        assert problem in done.stderr
        assert winner.stdout.strip() not in done.stderr
    assert token(config, "list", "--json").stdout == before
    assert "[auth.issued]" in token(configured(tmp_path, "", "shop.py"), "create", "bob").stderr


@pytest.mark.slow
def test_the_example_from_a_new_token_to_a_colleagues_host(tmp_path):
    config = shutil.copytree(ROOT / "examples/tokens", tmp_path / "app") / "config.toml"
    with serve_http(config) as server:
        secret = token(config, "create", "alice", "--role", "reader", "--expires", "90d").stdout
        file = tmp_path / "mcp.json"
        run(*FERRULE, "install", "cursor", server.url, "--token", secret, "--file", file)
        assert "nine" in run(*FERRULE, "call", file, "read_markdown", "path=welcome.md").stdout
        (listed,) = json.loads(token(config, "list", "--json").stdout)["tokens"]
        assert (listed["name"], listed["roles"], listed["expired"]) == ("alice", ["reader"], False)

        with contextlib.closing(sqlite3.connect(config.with_name("state.db"))) as db, db:
            db.execute(
                "UPDATE records SET value = iif(field = 'alice', ?, ?)",
                [b'{"version": 2}', b'"another stamp"'],
            )
        server.logged("A newer Ferrule wrote the token of 'alice'")
        assert whoami(server.url, secret.strip()).status == 401
        assert "Upgrade Ferrule" in token(config, "revoke", "alice").stderr


def test_a_short_token_is_reported_on_stdio_too(tmp_path):
    with serve_stdio(configured(tmp_path, "auth.tokens.bob.token = 'a'", "shop.py")) as server:
        server.logged("WARNING.*'bob' is short enough to guess")


@pytest.mark.slow
def test_a_host_that_takes_no_url_reaches_the_server_as_the_error_says(tmp_path):
    config = shutil.copytree(ROOT / "examples/tokens", tmp_path / "app") / "config.toml"
    install = [*FERRULE, "install", "claude-desktop", "--file", tmp_path / "host.json"]
    with serve_http(config) as server:
        secret = token(config, "create", "alice", "--role", "reader").stdout.strip()
        assert "[upstreams.NAME]" in run(*install, server.url, "--token", secret).stderr
        table = f"url = '{server.url}'\nheaders.Authorization = 'Bearer {secret}'"
        run(*install, configured(tmp_path, f"[upstreams.notes]\n{table}"))
        call = ["call", tmp_path / "host.json", "notes_read_markdown", "path=welcome.md"]
        assert "nine" in run(*FERRULE, *call).stdout


def test_a_command_that_adds_nothing_makes_no_store(tmp_path):
    config = configured(tmp_path, f"server.store = 'sqlite:///state.db'\n{TABLES}", "shop.py")
    assert f"no tokens in sqlite:///{tmp_path / 'state.db'}" in token(config, "list").stderr
    assert "'alice' has no token" in token(config, "revoke", "alice").stderr
    assert "role clerk" in run(*FERRULE, "check", config, "--as", "clerk").stdout
    assert list(tmp_path.iterdir()) == [config]


def test_the_columns_of_the_list_fit_chinese_names(tmp_path):
    config = configured(tmp_path, f"server.store = 'sqlite:///state.db'\n{TABLES}", "shop.py")
    create(config, "欧阳修")
    header, row = token(config, "list").stdout.splitlines()
    assert header.startswith("NAME    ROLES")
    assert row.startswith("欧阳修  analyst")
