"""A file of saved calls of each version opens, whole."""

import json
import shutil
from pathlib import Path

import pytest

from ferrule import SetupError
from ferrule.replay import file

from support.processes import FERRULE, ROOT, run

SAMPLE = Path(__file__).parent / "calls-1/orders.calls.json"


def test_version_1_still_passes_and_is_written_the_same(tmp_path):
    shutil.copy(ROOT / "examples/orders/server.py", tmp_path)
    copy = Path(shutil.copy(SAMPLE, tmp_path))
    done = run(*FERRULE, "replay", copy, "--yes", env={"ORDER": "o-9"})
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "passed: 7"), done
    with file.editing(copy):
        pass
    assert copy.read_text("utf-8") == SAMPLE.read_text("utf-8")


def test_a_bom_and_crlf_change_nothing(tmp_path):
    (tmp_path / "saved.json").write_text(SAMPLE.read_text("utf-8"), "utf-8-sig", newline="\r\n")
    assert file.read(tmp_path / "saved.json") == file.read(SAMPLE)


def test_sorted_keys_do_not_change_the_order_of_the_calls(tmp_path):
    (tmp_path / "saved.json").write_text(
        json.dumps(json.loads(SAMPLE.read_bytes()), sort_keys=True)
    )
    assert [*file.read(tmp_path / "saved.json").calls.items()] == [*file.read(SAMPLE).calls.items()]


def with_calls(*calls):
    return json.dumps({"version": 1, "calls": calls})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 2, "calls": []}', "Upgrade Ferrule"),
        ("{", "line 1"),
        ("[" * 100_000, "has a mistake"),
        ('{"mcpServers": {}}', "version"),
        ('{"version": 1, "target": {}}', "needs exactly one of `url`"),
        ('{"version": 1, "ignore": ["a..b"]}', "Cannot read the rule"),
        (with_calls({"name": "a", "tool": "b", "ignores": []}), "call 'a'.*`ignores`"),
        (with_calls({"name": "a", "tool": "b", "answers": [{}]}), "call 'a'.*`action`"),
        (with_calls({"name": "a"}), "needs exactly one of `tool`"),
        (with_calls({"tool": "b"}), "`name`"),
        (with_calls({"name": "a", "tool": "b"}, {"name": "a", "tool": "c"}), "two calls"),
        (with_calls({"name": "a", "tool": "\ud800"}), "surrogate"),
        (with_calls({"name": "a", "tool": "b", "arguments": {"c": float("nan")}}), "NaN is not"),
        ('{"version": 1, "calls": [{"result": {"a": 1e999}}]}', "1e999 is not"),
        ('{"version": 1, "calls": [], "calls": []}', "twice"),
    ],
    ids=lambda text: text[:50],
)
def test_a_newer_or_damaged_file_is_refused_untouched(tmp_path, text, message):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(SetupError, match=message), file.editing(tmp_path / "bad.json"):
        pass
    assert (tmp_path / "bad.json").read_text() == text
