import os

import pytest

from ferrule import Limits
from ferrule.app.config import load
from ferrule.core.errors import SetupError


@pytest.fixture
def written(tmp_path):
    def write(content):
        file = tmp_path / "config.toml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    return write


def test_arguments_beat_variables_which_beat_the_file_which_beats_the_code(written, monkeypatch):
    file = written('[server]\nport = 1\nhost = "file"\npath = "file"\n[limits]\ncalls = 5')
    monkeypatch.setenv("FERRULE_PORT", "2")
    monkeypatch.setenv("FERRULE_HOST", "variable")
    config = load(file, {"port": 3, "host": None}, Limits(calls=1, threads=2))
    assert (config.server.port, config.server.host, config.server.path) == (3, "variable", "/file")
    assert config.limits == Limits(calls=5, threads=2)


def test_a_file_as_windows_saves_it_reads_like_a_clean_one(written):
    clean = load(
        written('[server]\nname = "订单"\ntransport = "http"\n[logging]\nlevel = "DEBUG"'), {}
    )
    saved = '\ufeff[Server]\r\nName = "订单"\r\nTRANSPORT = "Streamable_HTTP"\r\n'
    saved += '[logging]\r\nlevel = "debug"\r\n'
    assert load(written(saved), {}) == clean
    assert clean.server.transport == "streamable-http"


def test_variables_expand_and_paths_are_relative_to_the_file(written, monkeypatch, tmp_path):
    monkeypatch.setenv("PORT", "81")
    file = written(
        '[server]\nport = "${PORT}"\nname = "$${PORT}"\napp = "a.py"\nstore = "sqlite:///s.db"'
    )
    table = load(file, {}).server
    assert (table.port, table.name) == (81, "${PORT}")
    assert (table.app, table.store) == (str(tmp_path / "a.py"), f"sqlite:///{tmp_path}/s.db")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("[server]\nprot = 1", "Unknown key 'server.prot'. Did you mean 'port'?"),
        ("[sever]", "Did you mean 'server'?"),
        ("port = 1", "It belongs under [server]"),
        ("[server]\nport = 1\nPort = 2", "given twice"),
        ('[server]\nport = "eighty"', "server.port: Expected a whole number, but got text."),
        ("[auth]\nissued = true", "auth.issued: Expected a table, but got true or false."),
        ("[roles.a]\ndeny = 'x'", "roles.a.deny: Expected a list, but got text."),
        ("[auth.jwt]\nname_claim = 1", "Expected text or a list, but got a whole number."),
        ("[server]\nport = 70000", "1 to 65535"),
        ('[server]\ntransport = "stdoi"', "Did you mean 'stdio'?"),
        ('[server]\nhost = "${NOT_SET_ANYWHERE}"', "environment variable NOT_SET_ANYWHERE"),
        ('[server]\nallowed_hosts = ["https://a.test"]', "names such as"),
        ('[logging]\nlevel = "loud"', "DEBUG, INFO"),
        ("[limits]\ncalls = 0", "limits.calls must be"),
        (
            "[commands.find]\nargv = ['x']",
            "commands.find: The key description is missing. Add it.",
        ),
        ("[server", "not valid TOML"),
        ("[server]\nport =\u00a01".encode(), "U+00A0"),
        ("[server]\r\nname = “订单”".encode(), "U+201C"),
        ("[upstreams.订单]".encode(), "Put quotes around"),
        pytest.param("a = " + "[" * 5000, "too deeply", id="deep"),
        (r'files.root = "C:\Users\lei"', "in single quotes"),
        (r'files.root = "D:\docs"', "in single quotes"),
        ('[server]\nname = "订单"'.encode("gbk"), "Save it as UTF-8"),
    ],
)
def test_a_mistake_gets_one_line_with_the_file_and_the_fix(written, content, complaint):
    with pytest.raises(SetupError) as caught:
        load(written(content), {})
    assert complaint in str(caught.value)
    assert "config.toml" in str(caught.value)
    assert "\n" not in str(caught.value)


def test_the_file_adds_to_given_upstreams_in_any_letter_case(written):
    given = {"upstreams": {"wiki": {"command": "wiki"}}}
    wiki = load(written("[Upstreams.wiki]\nprefix = 'w_'"), given).upstreams["wiki"]
    assert (wiki.command, wiki.prefix) == ("wiki", "w_")
    with pytest.raises(SetupError, match="upstreams: Expected a table, but got a list"):
        load(written("[[upstreams]]\nprefix = 'w_'"), given)


@pytest.mark.skipif(os.name == "nt", reason="Windows guesses the home of any user")
def test_a_tilde_that_names_no_user_is_part_of_the_path(written, tmp_path):
    config = load(written("audit.path = '~no-such-user.jsonl'"), {})
    assert config.audit.path == str(tmp_path / "~no-such-user.jsonl")
