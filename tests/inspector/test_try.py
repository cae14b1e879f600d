"""Calling a server from the page, in a browser."""

import ast
import json
import re

import pytest
from playwright.sync_api import expect

from support.browser import everything
from support.processes import SERVERS, configured

pytestmark = pytest.mark.slow

TRIED = SERVERS / "tried.py"
BIG = 2**64 + 1
# The browser is never let through to it: see `open_page`.
PAGE = "http://127.0.0.1/pay"


def field(within, name):
    return within.get_by_label(name, exact=True).filter(visible=True)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def send_as(page, name, way):
    field(page, f"How to send {name}").select_option(label=way)


def start(page):
    """Press Ctrl+Enter, and return the new run's view."""
    shown = page.locator(".f-call .f-run")
    ids = shown.evaluate_all("runs => runs.map(run => run.id)")
    page.keyboard.press("Control+Enter")
    expect(shown).not_to_have_id(ids[0] if ids else "none")
    return shown


def finish(page):
    run = start(page)
    expect(run).to_have_attribute("data-status", "ok")
    return run


def received(page):
    """Run `order`, and return the arguments that the server got."""
    answer = finish(page).get_by_text(re.compile(r"^got \{")).first
    return ast.literal_eval(answer.text_content().removeprefix("got "))


def open_page(inspector, link):
    inspector.context.route(PAGE, lambda route: route.fulfill(body="paid"))
    with inspector.context.expect_page() as opened:
        link.click()
    expect(opened.value.locator("body")).to_have_text("paid")
    assert opened.value.evaluate("[window.opener, document.referrer]") == [None, ""]
    opened.value.close()


def test_a_form_sends_what_was_typed_and_keeps_it(inspect):
    inspector = inspect(TRIED)
    page = inspector.page
    messages = page.locator(".f-form-messages")
    inspector.select("order")
    field(page, "customer").fill(str(BIG))
    assert received(page) == {"customer": BIG, "lines": []}

    press(page, "Add item to lines")
    expect(field(page, "lines[0].sku")).to_be_focused()
    page.keyboard.type("a1")
    expect(messages).to_contain_text("does not match")
    field(page, "lines[0].sku").fill("A-1")
    field(page, "shipping").select_option(label="courier")
    field(page, "gift").select_option(label="false")
    send_as(page, "note", "null")
    press(page, "Fill in category")
    field(page, "category.name").fill("茶")
    press(page, "Fill in category.parent")
    send_as(page, "category.parent.name", "string")
    press(page, "Fill in labels")
    press(page, "Add key to labels")
    field(page, "Key of labels[0]").fill("from")
    field(page, "labels[0]").fill("web")
    field(page, "discount").fill("0.12345678901234567891")
    expect(messages).to_contain_text("Write 0.12345678901234568")
    expect(page.locator("[data-problem=error]")).to_have_attribute("data-field", "discount")
    press(page, "JSON")
    expect(page.get_by_text("First correct the error")).to_be_visible()
    field(page, "discount").fill("0.1")
    wanted = {
        "customer": BIG,
        "lines": [{"sku": "A-1"}],
        "note": None,
        "shipping": "courier",
        "discount": 0.1,
        "gift": False,
        "category": {"name": "茶", "parent": {"name": ""}},
        "labels": {"from": "web"},
    }
    assert received(page) == wanted
    expect(page.locator("[data-problem]")).to_have_count(0)
    expect(page.locator(".f-run-head")).to_be_in_viewport()

    press(page, "JSON")
    raw = field(page, "The whole value as JSON")
    assert json.loads(raw.input_value()) == wanted
    wanted |= {"note": "", "lines": [{"sku": "A-1"}, {"sku": "B-2", "count": 3}]}
    raw.fill(json.dumps(wanted))
    press(page, "Form")
    expect(field(page, "lines[1].count")).to_have_value("3")
    expect(field(page, "note")).to_have_attribute("placeholder", '"" (empty string)')
    press(page, "Remove lines[0]")
    del wanted["lines"][0]
    expect(field(page, "lines[0].sku")).to_have_value("B-2")

    inspector.select("measure")
    field(page, "text").fill("字" * 300_000)
    expect(finish(page)).to_contain_text("length 300000")
    field(page, "text").fill("kept")
    expect(finish(page)).to_contain_text("length 4")
    field(page, "text").fill("字" * 400_000)
    expect(page.get_by_text("A field holds at most about 1 MB")).to_be_visible()
    expect(field(page, "text")).to_have_value("kept")
    inspector.select("reshape")
    finish(page)
    inspector.select("measure")
    expect(field(page, "unit")).to_be_visible()
    expect(field(page, "text")).to_have_value("kept")

    press(page, "Restart the server")
    expect(field(page, "unit")).to_have_count(0)
    inspector.wait_for_state("connected")
    expect(field(page, "text")).to_have_value("kept")
    page.reload()
    page.wait_for_function("window.did_handshake")
    inspector.select("order")
    assert received(page) == wanted

    press(page, "JSON")
    raw.fill(json.dumps({"customer": 1, "lines": [{"sku": f"A-{n}"} for n in range(120)]}))
    press(page, "Form")
    page.get_by_role("button", name="Show what is inside").last.click()
    expect(field(page, "lines[119].sku")).to_have_value("A-119")
    press(page, "Clear the form")
    expect(field(page, "customer")).to_have_value("")


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
def test_a_call_is_followed_answered_and_cancelled(inspect, revision, tmp_path):
    inspector = inspect(configured(tmp_path, "tasks.wait = 0", TRIED), "--revision", revision)
    page = inspector.page
    inspector.select("wait")
    run = start(page)
    expect(run.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "25")
    expect(run.locator(".f-log")).to_have_text("warningdepot<b>began</b>")
    start(page)
    press(run, "Cancel")
    expect(run).to_have_attribute("data-status", "cancelled")
    press(page, "Run #1")
    expect(run).to_have_attribute("data-status", "running")
    inspector.select("release")
    finish(page)
    inspector.select("wait")
    expect(run).to_contain_text("released after 1 cancelled")

    inspector.select("job")
    expect(start(page)).to_contain_text("packing")
    press(run, "Cancel the task")
    expect(run.locator(".f-run-task .f-badge")).to_have_text("cancelled")

    inspector.select("plan")
    field(page, "url").fill(PAGE)
    start(page)
    card = page.locator(".f-question")
    expect(card).to_contain_text("Which <i>trip</i>?")
    expect(field(card, "city")).to_be_focused()
    page.keyboard.type("Oslo")
    expect(field(card, "seats")).to_have_value("2")
    page.keyboard.press("Control+Enter")
    expect(card).to_contain_text("This opens 127.0.0.1 in a new tab.")
    open_page(inspector, card.get_by_role("link", name="Open and accept"))
    expect(card).to_contain_text("What is in Oslo?")
    field(card, "Your reply").fill("fjords")
    press(card, "Send reply")
    field(card, "Roots").fill(str(tmp_path))
    press(card, "Send roots")
    expect(run).to_contain_text(f"2 seats, fjords, {[tmp_path.as_uri()]}")
    expect(field(page, "url")).to_be_focused()

    field(page, "url").fill("javascript:alert(1)")
    start(page)
    field(card, "city").fill("Oslo")
    press(card, "Accept")
    expect(card).to_contain_text("cannot be opened")
    expect(card.get_by_role("link")).to_have_count(0)
    press(card, "Decline")
    expect(run).to_contain_text("refused with decline")

    inspector.select("greet", "prompt")
    field(page, "name").fill("Li")
    field(page, "language").fill("中")
    press(page.locator(".f-call"), "中文")
    expect(field(page, "language")).to_have_value("中文")
    expect(finish(page)).to_contain_text("Greet Li in 中文.")

    inspector.select("weather", "template")
    field(page, "country").fill("cn")
    field(page, "city").fill("北")
    expect(page.locator(".f-suggestion")).to_have_text(["北京", "北海"])
    press(page, "北海")
    expect(page.locator(".f-call-uri")).to_have_text("weather://cn/%E5%8C%97%E6%B5%B7")
    expect(finish(page)).to_contain_text("Rain in 北海, cn.")

    inspector.select("today", "resource")
    expect(finish(page)).to_contain_text("Sunny")
    press(page, "Subscribe")
    expect(page.get_by_text("No update has come yet")).to_be_visible()
    press(page, "Restart the server")
    expect(page.get_by_text("No update has come yet")).to_be_hidden()
    expect(page.get_by_text("No update has come yet")).to_be_visible()
    inspector.select("touch")
    finish(page)
    inspector.select("today", "resource")
    expect(page.get_by_text("Updates: 1")).to_be_visible()
    press(page, "Unsubscribe")
    expect(page.get_by_text("Updates: 1")).to_be_hidden()


def test_server_everything(inspect, tmp_path):
    inspector = inspect(everything())
    page = inspector.page
    card = page.locator(".f-question")
    expect(page.locator(".f-logs")).to_contain_text("0 root(s)")
    field(page, "Roots").fill(str(tmp_path))
    press(page, "Restart the server")
    expect(page.locator(".f-logs")).to_contain_text("1 root(s)")
    inspector.wait_for_state("connected")
    inspector.select("get-roots-list")
    run = finish(page)
    expect(run).to_contain_text(tmp_path.as_uri())

    inspector.select("trigger-long-running-operation")
    field(page, "duration").fill("60")
    field(page, "steps").fill("300")
    expect(start(page)).to_contain_text("/ 300")
    press(run, "Cancel")
    expect(run).to_have_attribute("data-status", "cancelled")

    inspector.select("trigger-elicitation-request")
    start(page)
    field(card, "name").fill("李雷")
    expect(card.locator("[data-field=name] textarea")).to_have_text("李雷")
    page.reload()
    page.wait_for_function("window.did_handshake")
    expect(field(card, "name")).to_have_value("李雷")
    press(card, "Accept")
    inspector.select("trigger-elicitation-request")
    expect(run).to_contain_text("Name: 李雷")

    inspector.select("trigger-sampling-request")
    field(page, "prompt").fill("Say something")
    start(page)
    field(card, "Your reply").fill("Something")
    page.keyboard.press("Control+Enter")
    expect(run).to_contain_text("ferrule-inspector")

    inspector.select("trigger-url-elicitation")
    field(page, "url").fill(PAGE)
    field(page, "errorPath").select_option(label="true")
    expect(start(page).get_by_role("link", name="Open the page")).to_be_visible()
    start(page)
    open_page(inspector, card.get_by_role("link", name="Open and accept"))
    expect(run).to_contain_text("User completed")

    inspector.select("simulate-research-query")
    field(page, "topic").fill("python")
    field(page, "ambiguous").select_option(label="true")
    start(page)
    expect(run.locator(".f-run-task .f-badge")).to_have_text("input_required")
    field(card, "interpretation").select_option(label="Python snake species (snake)")
    press(card, "Accept")
    expect(run).to_contain_text("python (snake)")
    expect(run.locator(".f-run-task .f-badge")).to_have_text("completed")

    inspector.select("completable-prompt", "prompt")
    field(page, "department").fill("Eng")
    press(page, "Engineering")
    field(page, "name").focus()
    press(page, "Alice")
    expect(field(page, "name")).to_have_value("Alice")
    expect(finish(page)).to_contain_text("Alice")
