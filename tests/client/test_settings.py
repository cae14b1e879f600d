import json

import pytest

from ferrule import Client, SetupError
from ferrule.client.resolver import resolve
from ferrule.client.settings import HostFile
from ferrule.client.targets import Command, Remote

from support.processes import DEMO, FERRULE

URL = "http://127.0.0.1:1/mcp"


@pytest.fixture
def written(tmp_path):
    def write(content, name="settings.json"):
        file = tmp_path / name
        file.parent.mkdir(exist_ok=True)
        text = content if isinstance(content, str) else json.dumps({"mcpServers": content})
        file.write_bytes(text.encode())
        return file

    return write


@pytest.mark.parametrize("key", ["type", "transport", "Transport"])
@pytest.mark.parametrize(
    "spelling", ["http", "streamable_http", "streamable-http", "streamableHttp", "SSE"]
)
def test_transports_in_any_usual_spelling(written, key, spelling):
    assert resolve(written({"a": {"url": URL, key: spelling}})) == Remote(
        URL, {}, spelling == "SSE"
    )


def test_a_vs_code_file_as_people_save_it(written, monkeypatch, tmp_path):
    monkeypatch.setenv("KEY", "k")
    text = """\ufeff{
      // "servers": {}
      "servers": {
        "off": {"command": "x", "disabled": true},
        "订单": {
          "type": "stdio", "command": "python",
          "args": ["${workspaceFolder}/s.py", 1, "a//b"], /* x */
          "env": {"A": "${env:KEY}", "B": "${UNSET_ANYWHERE:-d}", "C": 3,}, "cwd": "sub",
        },
      },
    }""".replace("\n", "\r\n")
    argv, env = ["python", f"{tmp_path}/s.py", "1", "a//b"], {"A": "k", "B": "d", "C": "3"}
    assert resolve(written(text, ".vscode/MCP.JSON")) == Command(argv, env, str(tmp_path / "sub"))


@pytest.fixture
def home(monkeypatch, tmp_path):
    folder = tmp_path / "Li Lei"
    (folder / "my bin").mkdir(parents=True)
    (folder / "my bin/srv").touch()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    return folder


@pytest.mark.parametrize(
    ("entry", "argv"),
    [
        ({"command": "~/bin/srv"}, ["{home}/bin/srv"]),
        ({"command": "~/my bin/srv"}, ["{home}/my bin/srv"]),
        ({"command": "~/bin/srv -d ~/a"}, ["{home}/bin/srv", "-d", "{home}/a"]),
        (
            {"command": "x", "args": ["~", "~root", "a~/", "$HOME"]},
            ["x", "{home}", "~root", "a~/", "$HOME"],
        ),
        ({"command": "x", "args": ["${workspaceFolderBasename}${/}a"]}, ["x", "{project}/a"]),
        ({"command": "x", "args": ["{env:HOME}"]}, ["x", "{{env:HOME}}"]),
    ],
)
def test_home_and_the_variables_of_editors(written, home, tmp_path, entry, argv):
    expected = [word.format(home=home, project=tmp_path.name) for word in argv]
    assert resolve(written({"a": entry}, ".cursor/mcp.json")).argv == expected


@pytest.mark.parametrize("version", [1, 2])
def test_an_opencode_file(written, home, monkeypatch, tmp_path, version):
    monkeypatch.setenv("KEY", "k")
    (home / "token").write_bytes("\ufefft\r\n".encode())
    written("near\n", ".opencode/key")
    environment = {"A": "{env:KEY}", "B": "{env:UNSET_ANYWHERE}", "C": "{file:./key}"}
    servers = {
        "Local": {"type": "local", "command": ["sh", "-c", "${A}"], "environment": environment},
        "url": {"type": " Remote ", "url": URL, "headers": {"K": "Bearer {file:~/token}"}},
        "off": {"type": "remote", "url": URL, "enabled": False},
        "lost": {"type": "remote", "url": "{file:gone}"},
    }
    document = {
        "command": {"review": {"template": "Review this."}},
        "mcp": servers if version == 1 else {"servers": servers},
    }
    file = written(json.dumps(document), ".opencode/opencode.jsonc")
    env = {"A": "k", "B": "", "C": "near"}
    assert resolve(file, "Local") == Command(["sh", "-c", "${A}"], env, str(file.parent))
    assert resolve(file, "url") == Remote(URL, {"K": "Bearer t"})
    assert list(HostFile.load(file).each()) == ["Local", "url", "lost"]
    with pytest.raises(SetupError, match=r"'lost' needs the file .*gone"):
        resolve(file, "lost")


@pytest.mark.parametrize("folder", [".gemini", ".opencode", ".zed", ".roo"])
def test_a_server_starts_in_its_files_folder(written, folder):
    file = written({"a": {"command": "x", "args": ["${workspaceFolder}"]}}, f"{folder}/mcp.json")
    assert resolve(file) == Command(["x", str(file.parent)], {}, str(file.parent))


def test_both_kinds_of_variable_work_under_mcp_servers(monkeypatch):
    monkeypatch.setenv("KEY", "k")
    entry = {"type": "remote", "url": URL, "headers": {"K": "${KEY} ${env:KEY} {env:KEY}"}}
    assert resolve({"mcp": {"servers": {"a": entry}}}) == Remote(URL, {"K": "k k k"})


@pytest.mark.parametrize("lists", [{"excluded": ["b"]}, {"allowed": ["a"]}])
def test_a_gemini_file(written, monkeypatch, lists):
    monkeypatch.setenv("KEY", "k")
    servers = {"a": {"httpUrl": URL, "headers": {"K": "$KEY ${KEY} pa$$word"}}, "b": {"url": URL}}
    file = written(json.dumps({"mcp": lists, "mcpServers": servers}), ".gemini/settings.json")
    assert resolve(file) == Remote(URL, {"K": "k k pa$$word"})


@pytest.mark.parametrize("key", ["context_servers", "amp.mcpServers"])
def test_other_names_for_the_list(key):
    assert resolve({"baseUrl": "http://model", key: {"a": {"url": URL}}}) == Remote(URL)


@pytest.mark.parametrize(
    ("content", "name", "complaint"),
    [
        ({"a": {"url": URL}, "b": {"url": URL}}, None, "lists a, b. Choose one"),
        ({"orders": {"url": URL}}, "order", "Did you mean 'orders'"),
        ({"a": {"url": URL, "disabled": True}}, "a", "is disabled"),
        ({"a": {"url": URL, "type": "ws"}}, None, "unknown transport 'ws'"),
        ({"a": {"url": "localhost:8000"}}, None, "starts with http"),
        ({"a": {"args": []}}, None, 'needs a "url"'),
        ({"a": {"command": "x", "args": "y"}}, None, "to be a list"),
        (
            {"a": {"url": URL, "headers": {"K": "${UNSET_ANYWHERE}"}}},
            None,
            "variable UNSET_ANYWHERE",
        ),
        ({"a": {"url": URL, "headers": {"K": "${input:key}"}}}, None, "only its host"),
        ({"a": {"command": "${command:pick}"}}, None, "only its host"),
        ({"a": {"command": {"path": "x"}}}, None, "text or a list"),
        ({}, None, "lists no servers"),
        ('{"mcp": {"inputs": [], "servers": {}}}', None, "lists no servers"),
        ('{\n"mcpServers": {\n"a" 1}}', None, "not valid JSON at line 3"),
    ],
)
def test_a_mistake_names_the_file_and_the_fix(written, content, name, complaint):
    with pytest.raises(SetupError, match=f"settings.json.*{complaint}"):
        resolve(written(content), name)


async def test_an_entry_starts_its_command_in_its_folder_with_its_variables(written):
    entry = {"command": FERRULE[0], "args": [*FERRULE[1:], "run"], "cwd": str(DEMO)}
    file = written({"other": {"url": URL}, "demo": entry | {"env": {"FERRULE_TRANSPORT": "stdio"}}})
    async with Client(file, server="demo") as client:
        assert (await client.call_tool("echo", {"text": "hi"})).text == "echo: hi"


def test_a_target_that_is_nothing_says_so():
    with pytest.raises(SetupError, match="write http://localhost:8000"):
        Client("localhost:8000")


def test_a_secret_file_is_read_as_it_was_saved_or_is_refused(tmp_path):
    entry = {"type": "remote", "url": URL, "headers": {"K": "{file:key}"}}
    listed = HostFile({"mcp": {"a": entry}}, tmp_path / "opencode.json")
    (tmp_path / "key").write_bytes("abc\r\n".encode("utf-8-sig"))
    assert listed.choose("a").headers == {"K": "abc"}
    for encoding in "utf-16", "utf-16-le":
        (tmp_path / "key").write_text("abc", encoding)
        with pytest.raises(SetupError, match="Save it as UTF-8"):
            listed.choose("a")
