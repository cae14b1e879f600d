"""A pins file of each version opens, whole."""

from pathlib import Path

import pytest

from ferrule import SetupError
from ferrule.pins import file, secrets
from ferrule.pins.file import Key

SAMPLE = Path(__file__).parent / "pins-1/tools.lock.json"
PINS = {
    Key("server", "instructions"): "先搜索。\nThen answer.",
    Key("upstreams.wiki", "prompt", "wiki_ask"): {"arguments": [{"name": "topic"}]},
    Key("upstreams.wiki", "tool", "wiki_search"): {
        "description": "搜索\u200b\u202e\U000e0041",
        "inputSchema": {"type": "object", "properties": {"score": {"minimum": 0.5}}},
        "annotations": {"readOnlyHint": True},
    },
}


def test_version_1_opens_and_is_written_the_same_in_any_order(tmp_path):
    assert file.read(SAMPLE) == PINS
    file.write(tmp_path / "again.json", dict(reversed(PINS.items())))
    assert (tmp_path / "again.json").read_text("utf-8") == SAMPLE.read_text("utf-8")


def test_a_bom_and_crlf_change_nothing(tmp_path):
    (tmp_path / "saved.json").write_text(SAMPLE.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    assert file.read(tmp_path / "saved.json") == PINS


@pytest.mark.parametrize(
    "text",
    [
        "",
        "<<<<<<< HEAD",
        "[" * 100_000,
        '{"mcpServers": {}}',
        '{"version": 1, "sources": {"server": {"tool": {}}}}',
        '{"version": 1, "sources": {"server": {"tools": {"a": null}}}}',
        '{"version": 1, "sources": {"a": {"tools": {"b": {}, "b": {"title": "c"}}}}}',
    ],
    ids=lambda text: text[:50],
)
def test_a_damaged_file_names_the_fix(tmp_path, text):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(SetupError, match=r"is not a valid pins file.*ferrule pin"):
        file.read(tmp_path / "bad.json")


def test_secrets_are_known_by_their_names_and_places(monkeypatch):
    monkeypatch.setattr("os.environ", {"MAPS_KEY": "secret-01", "PWD": "/srv/app/1"})
    settings = {
        "url": "https://me:secret%2F02@example.com/mcp?api_key=secret-03&team=plain-001",
        "args": ["--token", "secret-04", "--password=secret-05", "--root", "plain-002"],
        "env": {"PGPASSWORD": "postgres", "MODE": "plain-003"},
    }
    assert secrets.find(settings) == {
        *("secret-01", "secret%2F02", "secret/02", "secret-03", "secret-04", "secret-05")
    }
