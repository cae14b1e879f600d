"""Copied calls are run, and the server must get what the inspector would have sent."""

import json
import os
import sys
from pathlib import Path

import pytest

from ferrule import ClientCredentials, OAuth
from ferrule.client.resolver import resolve
from ferrule.client.targets import Command, Remote
from ferrule.inspector.snippets.call import Endpoint, Inexpressible
from ferrule.inspector.snippets.command import as_command
from ferrule.inspector.snippets.curl import as_curl
from ferrule.inspector.snippets.python import as_python

from support.fake import Fake
from support.peers import LEGACY, MODERN
from support.processes import SERVERS, program, run, serve_http

pytestmark = pytest.mark.slow

AWKWARD = (
    'it\'s "中文" 😀 $HOME `id` $(id) !! \\n %s {a,b} *\nJSON\n\tline\r\n\x1b[31m\u2028\x00 end\n'
)
ARGUMENTS = {
    "text": AWKWARD,
    "value": {"a b": [1, 2.5, None, True, "", "null", 2**63 + 1], AWKWARD: {}},
    "region": "华东 'one'",
    "password": "",
}
SCHEMA = {
    "properties": {
        "text": {"type": "string"},
        "region": {"type": "string", "x-mcp-header": "Region"},
    }
}
HELLO = {"name": "hello", "arguments": {}}
URL = "http://127.0.0.1:9/mcp"
all_forms = pytest.mark.parametrize("write", [as_command, as_curl, as_python])
stdio_forms = pytest.mark.parametrize("write", [as_command, as_python])


def execute(write, snippet, status=0, env=None, **keywords):
    if write is as_curl:
        program("curl")
    argv = [sys.executable, "-c"] if write is as_python else [program("sh"), "-c"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = run(*argv, snippet.text, env={"PATH": path, **(env or {})}, **keywords)
    assert bool(done.returncode) == bool(status), f"{snippet.text}\n{done.stderr}"
    return done.stdout + done.stderr


def take_call(folder):
    file = folder / "calls.jsonl"
    call = json.loads(file.read_text("utf-8"))
    file.unlink()
    return call


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shown")
    with serve_http(SERVERS / "shown.py", cwd=folder) as process:
        yield process.url, folder


@all_forms
@pytest.mark.parametrize("revision", [MODERN, LEGACY])
def test_awkward_arguments_arrive_unchanged(write, revision, served):
    url, folder = served
    endpoint = Endpoint(Remote(url), revision=revision, is_pinned=revision == LEGACY)
    snippet = write(endpoint, "tools/call", {"name": "echo", "arguments": ARGUMENTS}, SCHEMA)
    assert snippet.text.replace("\n", "").isprintable()
    assert (LEGACY in snippet.text) == (revision == LEGACY)
    assert "Recorded." in execute(write, snippet)
    assert take_call(folder) == ARGUMENTS


@all_forms
def test_a_resource_and_a_prompt(write, served):
    endpoint = Endpoint(Remote(served[0]))
    assert "Li Lei" in execute(write, write(endpoint, "resources/read", {"uri": "notes://today"}))
    params = {"name": "review", "arguments": {"code": "打印('007')"}}
    assert "Review this: 打印('007')" in execute(write, write(endpoint, "prompts/get", params))


@stdio_forms
def test_a_script_is_named_as_the_user_named_it(write, tmp_path):
    script = tmp_path / "my 服务's.py"
    script.write_bytes((SERVERS / "shown.py").read_bytes())
    params = {"name": "echo", "arguments": {"text": "null", "value": "007"}}
    snippet = write(Endpoint(resolve(str(script))), "tools/call", params, SCHEMA)
    assert "--transport" not in snippet.text
    execute(write, snippet, cwd=tmp_path)
    assert take_call(tmp_path) == {"text": "null", "value": "007", "region": "", "password": ""}


@stdio_forms
def test_a_command_gets_its_secrets_from_variables(write, tmp_path):
    folder = tmp_path / "a folder"
    folder.mkdir()
    (folder / "serve.py").write_text(
        "import os, sys\n"
        "from ferrule import Server\n"
        "server = Server('told')\n"
        "@server.tool\n"
        "def hello() -> str:\n"
        "    return '|'.join([*sys.argv[1:], os.environ['DB'], os.environ['odd.name']])\n"
        "server.run()\n"
    )
    words = ["--api-key", "k1 SECRET", "--token=k2-SECRET", "mysql://u:SECRET@db/shop", "it's 中文"]
    words += ["-e", "REGION=SECRET5", "--header", "X-Team: SECRET6"]
    env = {"DB": "k3'SECRET", "odd.name": "k4-SECRET"}
    target = Command([sys.executable, "serve.py", *words], env, str(folder))
    snippet = write(Endpoint(target), "tools/call", HELLO)
    assert "SECRET" not in snippet.text
    values = [*env.values(), "k1 SECRET", "k2-SECRET", "u:SECRET", "SECRET5", "X-Team: SECRET6"]
    shown = execute(write, snippet, env=dict(zip(snippet.variables, values, strict=True)))
    assert "|".join([*words, *env.values()]) in shown


@all_forms
def test_an_http_target_gets_its_secrets_from_variables(write):
    def ignore_the_query(request):
        request.query = request.path.partition("?")[2]
        request.path = "/mcp"

    with Fake(ignore_the_query) as fake:
        target = Remote(f"{fake.url}?team=SECRET1&SECRET2#SECRET", {"X-Team": "SECRET '3' $x"})
        snippet = write(Endpoint(target, "SECRET4", LEGACY), "tools/call", HELLO)
        assert "SECRET" not in snippet.text
        assert "MCP_" in execute(write, snippet, status=1)
        assert fake.requests == []
        env = {
            "MCP_QUERY_TEAM": "SECRET1",
            "MCP_QUERY": "SECRET2",
            "MCP_X_TEAM": "SECRET '3' $x",
            "FERRULE_TOKEN": "SECRET4",
        }
        assert list(snippet.variables) == list(env)
        assert "hi" in execute(write, snippet, env=env)
    (call,) = [one for one in fake.requests if one.rpc == "tools/call"]
    assert call.query == "team=SECRET1&SECRET2"
    assert call.headers["X-Team"] == "SECRET '3' $x"
    assert call.headers["Authorization"] == "Bearer SECRET4"


@all_forms
def test_a_login_in_the_url(write):
    with Fake() as fake:
        target = Remote(fake.url.replace("//", "//alice:SECRET@"))
        snippet = write(Endpoint(target, revision=LEGACY), "tools/call", HELLO)
        assert "SECRET" not in snippet.text
        assert "alice" not in snippet.text
        execute(write, snippet, env={"MCP_URL_LOGIN": "alice:SECRET"})
    (call,) = [one for one in fake.requests if one.rpc == "tools/call"]
    assert call.headers["Authorization"] == "Basic YWxpY2U6U0VDUkVU"


@all_forms
def test_secrets_in_arguments_become_placeholders(write):
    arguments = {
        "password": "SECRET",
        "nested": [{"api_key": "SECRET"}],
        "json": '{"token": "SECRET"}',
        "database": "postgres://app:SECRET@db/shop",
        "link": "http://127.0.0.1:9/a?page=2&sig=SECRET",
        "note": "I use tok-SECRET-123 here",
        "max_tokens": 512,
    }
    endpoint = Endpoint(Remote(URL), "tok-SECRET-123")
    snippet = write(endpoint, "tools/call", {"name": "hello", "arguments": arguments})
    assert "SECRET" not in snippet.text
    assert snippet.placeholders == ["<password>", "<api_key>", "<secret>"]
    for kept in ("page=2", "@db/shop", "I use <secret> here", "512"):
        assert kept in snippet.text


def test_logins_are_named_without_their_secret():
    endpoint = Endpoint(Remote(URL), ClientCredentials(client_id="ci", client_secret="hunter2"))
    command, curl, python = (
        write(endpoint, "tools/call", HELLO) for write in (as_command, as_curl, as_python)
    )
    assert "hunter2" not in command.text + curl.text + python.text
    assert "--client-id ci" in command.text
    assert "ClientCredentials(client_id='ci', client_secret=os.environ[" in python.text
    assert command.variables == python.variables == ["FERRULE_CLIENT_SECRET"]
    assert curl.variables == ["FERRULE_TOKEN"]


@pytest.mark.parametrize("is_logged_in", [False, True])
def test_a_saved_login_is_named_only_if_it_is_in_use(is_logged_in):
    endpoint = Endpoint(Remote(URL), OAuth(open_url=None), is_logged_in=is_logged_in)
    assert ("Bearer" in as_curl(endpoint, "tools/call", HELLO).text) == is_logged_in
    assert ("auth=OAuth()" in as_python(endpoint, "tools/call", HELLO).text) == is_logged_in


@pytest.mark.parametrize(
    "params",
    [
        {"name": "hello", "arguments": {"a=b": 1}},
        {"name": "hello", "arguments": ["not", "an object"]},
        {"name": "hello", "arguments": {}, "task": {"ttl": 5}},
        {"name": "two\nlines", "arguments": {}},
    ],
)
def test_python_makes_the_calls_that_the_command_cannot(params):
    with Fake() as fake:
        endpoint = Endpoint(Remote(fake.url), revision=LEGACY, is_pinned=True)
        with pytest.raises(Inexpressible):
            as_command(endpoint, "tools/call", params)
        execute(as_python, as_python(endpoint, "tools/call", params))
    (call,) = [one for one in fake.requests if one.rpc == "tools/call"]
    assert {name: call.params[name] for name in call.params if name != "_meta"} == params


def test_words_that_look_like_options():
    params = {"name": "--help", "arguments": {"-x": "1", "a:": "b"}}
    with Fake() as fake:
        execute(as_command, as_command(Endpoint(Remote(fake.url)), "tools/call", params))
    (call,) = [one for one in fake.requests if one.rpc == "tools/call"]
    assert (call.params["name"], call.params["arguments"]) == ("--help", params["arguments"])


@pytest.mark.parametrize("text", ["123", "true", "[1]", '"quoted"', "007"])
def test_text_stays_text_for_a_tool_that_only_the_inspector_sees(text):
    """A tool that is only for Apps is not listed to `ferrule call`, which then has no schema."""
    params = {"name": "unlisted", "arguments": {"text": text}}
    with Fake() as fake:
        execute(as_command, as_command(Endpoint(Remote(fake.url)), "tools/call", params, SCHEMA))
    (call,) = [one for one in fake.requests if one.rpc == "tools/call"]
    assert call.params["arguments"] == {"text": text}


def test_curl_is_only_for_streamable_http():
    for target in (Command(["server"]), Remote(URL, sse=True)):
        with pytest.raises(Inexpressible):
            as_curl(Endpoint(target), "tools/call", HELLO)
