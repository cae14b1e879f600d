"""The History tab, in a browser."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from support.browser import everything
from support.processes import FERRULE, SERVERS, run

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def kept(tmp_path):
    shutil.copy(SERVERS / "kept.py", tmp_path)
    set_state(tmp_path, total=1)
    return "kept.py"


def set_state(folder, **state):
    (folder / "state.json").write_text(json.dumps(state))


def press(place, label):
    place.get_by_role("button", name=label, exact=True).click()


def call(inspector, tool, **arguments):
    panel = inspector.show("explore")
    inspector.select(tool)
    for name, value in arguments.items():
        panel.get_by_role("textbox", name=name, exact=True).fill(value)
    panel.locator("[data-action=run]").click()
    return panel


def save(inspector, panel, name):
    press(panel, "Save")
    field = inspector.page.get_by_role("textbox", name="Name of the call")
    field.fill(name)
    field.press("Enter")
    expect(field).to_have_count(0)


def rows(panel, title):
    return panel.get_by_role("listbox", name=title).get_by_role("option")


def test_run_again_compare_and_edit(inspect, kept, tmp_path):
    inspector = inspect(kept)
    page, history = inspector.page, inspector.show("history")
    runs = rows(history, "Runs")
    expect(history).to_contain_text("No calls yet")

    expect(call(inspector, "report").locator(".f-run")).to_have_attribute("data-status", "ok")
    set_state(tmp_path, total=12, note=MARKUP)
    inspector.show("history").get_by_role("listbox", name="Runs").press("ArrowDown")
    press(history, "Run again")
    expect(history.locator(".f-run[data-status=ok]")).to_contain_text("Run #2")
    expect(history.get_by_role("listbox", name="Runs")).to_be_focused()
    press(history, "Compare")
    page.locator(".q-menu").get_by_text("#1 report").click()
    expect(history.locator(".diff-path")).to_have_text(
        ["structuredContent.total", "structuredContent.note"]
    )
    expect(history.locator(".diff ins")).to_have_text(["12", json.dumps(MARKUP)])
    expect(history).to_contain_text("The requests are the same.")

    explore = call(inspector, "append", text="first")
    expect(explore.locator(".f-run")).to_have_attribute("data-status", "ok")
    explore.get_by_role("textbox", name="text", exact=True).fill("other")
    inspector.select("report")
    inspector.show("history")
    runs.filter(has_text="#3 append").click()
    expect(history.locator(".f-title")).to_have_text("append")
    for answer in ("Cancel", "Run"):
        press(history, "Run again")
        expect(page.get_by_role("dialog")).to_contain_text('append {"text":"first"}')
        press(page.get_by_role("dialog"), answer)
        expect(page.get_by_role("dialog")).to_have_count(0)
    expect(history.locator(".f-run[data-status=ok]")).to_contain_text("Run #4")
    assert (tmp_path / "log.txt").read_text() == "first\n" * 2

    press(history, "Copy as")
    page.get_by_text("ferrule call", exact=True).click()
    expect(page.get_by_text("Copied", exact=True)).to_be_visible()
    assert "append" in inspector.clipboard()
    assert "first" in inspector.clipboard()
    # A closing menu still takes Escape, and moves the focus.
    expect(page.get_by_role("menu")).to_have_count(0)
    history.get_by_role("button", name="Edit").press("Escape")
    expect(history.get_by_role("listbox", name="Runs")).to_be_focused()

    press(history, "Edit")
    expect(explore.get_by_role("textbox", name="text", exact=True)).to_have_value("first")
    press(inspector.show("history"), "Clear")
    expect(history).to_contain_text("No calls yet")
    assert not list(tmp_path.glob("*.calls.json"))


def test_saved_calls_outlive_the_inspector(inspect, kept, tmp_path):
    inspector = inspect(kept)
    save(inspector, call(inspector, "stamped"), "报表")
    save(inspector, call(inspector, "log_in", user="li", password="hunter2"), "in")
    explore = call(inspector, "greet")
    question = inspector.page.get_by_role("dialog")
    question.get_by_role("textbox").fill("张")
    question.get_by_text("The server asks for input").click()
    expect(question.get_by_role("textbox")).to_be_hidden()
    inspector.page.keyboard.press("Control+Enter")  # A folded question is not answered.
    question.get_by_text("The server asks for input").click()
    press(question, "Accept")
    save(inspector, explore, MARKUP)
    save(inspector, call(inspector, "append", text="x"), "add")
    path = tmp_path / "kept.calls.json"
    assert "hunter2" not in path.read_text("utf-8")

    secret = {"REPLAY_IN_PASSWORD": "hunter2"}
    inspector = inspect(kept, env=secret)
    page, history = inspector.page, inspector.show("history")
    saved = rows(history, "Saved calls")
    expect(saved).to_contain_text(["报表", "in", MARKUP, "add"])
    press(history, "Run all")
    expect(page.get_by_role("dialog").locator("pre")).to_have_text('append {"text":"x"}')
    press(page.get_by_role("dialog"), "Run")
    expect(history).to_contain_text("3 of 4 passed")

    expect(rows(history, "Runs").filter(has_text="log_in")).to_contain_text("[redacted]")

    saved.first.click()
    expect(history.locator(".diff-path")).to_have_text(["structuredContent.request_id"])
    press(history, "Ignore")
    expect(history).to_contain_text("4 of 4 passed")
    set_state(tmp_path, total=2)
    press(history, "Run")
    expect(history.locator(".diff-path")).to_have_text(["structuredContent.total"])
    press(history, "Accept the new result")
    expect(saved.first).to_have_attribute("data-mark", "passed")
    saved.last.click()
    expect(history.locator(".f-title")).to_have_text("add")
    press(history, "Remove")
    press(page.get_by_role("dialog"), "Remove")
    expect(saved).to_have_count(3)
    done = run(*FERRULE, "replay", path, env=secret)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "passed: 3"), done

    path.write_text('{"version": 2}')
    expect(history.get_by_role("alert")).to_contain_text("Upgrade Ferrule")


def test_calls_of_another_sdks_server_replay_on_the_command_line(inspect, tmp_path):
    inspector = inspect(everything(), "--calls", "tests/all.json")
    save(inspector, call(inspector, "echo", message="你好"), "echo")
    explore = call(inspector, "simulate-research-query", topic="tea")
    save(inspector, explore, "task")

    press(explore, "Save")
    dialog = inspector.page.get_by_role("dialog")
    dialog.get_by_role("textbox").fill("task")
    press(dialog, "Save")
    expect(dialog).to_contain_text("Save again to replace it")
    press(dialog, "Save")
    expect(dialog).to_have_count(0)

    done = run(*FERRULE, "replay", tmp_path / "tests/all.json", "--yes")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "passed: 2"), done
    assert "Research Report: tea" in (tmp_path / "tests/all.json").read_text("utf-8")
