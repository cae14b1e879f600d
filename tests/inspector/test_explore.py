"""The page and its Explore tab, in a browser."""

import re

import pytest
from playwright.sync_api import expect

from support.browser import everything
from support.fake import Fake
from support.processes import SERVERS

pytestmark = pytest.mark.slow

EXPLORED = SERVERS / "explored.py"
MARKUP = "<img src=x onerror=window.ran=1></script>{{6*7}}`${window.ran=1}`&lt;"


def listed(page):
    return page.locator(".f-list-row .f-mono")


def test_searching_and_reading_a_server(inspect):
    inspector = inspect(EXPLORED)
    page, search = inspector.page, inspector.page.locator(".f-search input")
    overview, item = page.locator(".f-document"), page.locator(".f-item-head")
    expect(overview).to_contain_text("Look an order up before you refund it.")
    expect(overview).to_contain_text("'refund' does not describe reason.")
    expect(page.locator(".f-sidebar-footer")).to_have_text(re.compile(r"≈ \d{3} tokens"))

    search.fill("物流")
    expect(listed(page)).to_have_text(["find_order"])
    search.fill("refund")
    expect(listed(page)).to_have_text(["refund", "policy"])
    page.locator(".f-filters").get_by_role("button", name="Resources").click()
    expect(listed(page)).to_have_text(["policy"])
    search.fill("no such thing")
    expect(page.get_by_text("Nothing found")).to_be_visible()
    page.locator(".f-filters").get_by_role("button", name="All").click()

    inspector.select("refund")
    expect(item.locator(".f-badge")).to_contain_text(["Destructive", re.compile(r"≈ \d+ tokens")])
    expect(page.locator("[data-name=refund]").get_by_label("has advice")).to_be_visible()
    item.get_by_text("The doctor's findings (1)").click()
    expect(item).to_contain_text("Describe each parameter, with its format or unit.")
    inspector.select("find_order")
    expect(item).to_contain_text("Read-only")
    expect(item).not_to_contain_text("findings")
    inspector.select("order_page", "template")
    item.get_by_role("button", name="Copy the URI").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    assert inspector.clipboard() == "shop://orders/{number}"


def test_the_language_and_the_theme_follow_the_browser_and_then_the_user(inspect):
    inspector = inspect(everything(), locale="zh-CN", color_scheme="dark")
    page, body = inspector.page, inspector.page.locator("body")
    expect(body).to_have_css("color-scheme", "dark")
    inspector.select("echo")
    expect(page.locator(".f-item-head")).to_contain_text("只读")

    page.get_by_role("button", name="English").click()
    page.get_by_role("button", name="Theme: system").click()
    expect(body).to_have_css("color-scheme", "light")
    expect(page.locator(".f-search input")).to_have_value("echo")
    expect(page.locator(".f-item-head")).to_contain_text("Read-only")
    assert re.findall("[一-鿿]+", page.locator("#app").inner_html()) == ["中文"]

    page.reload()
    expect(page.get_by_role("tab", name="Explore")).to_be_visible()
    expect(page.locator("html")).to_have_attribute("lang", "en")
    expect(body).to_have_css("color-scheme", "light")


def test_two_thousand_tools_by_keyboard(inspect, tmp_path):
    (tmp_path / "many").write_text("2000")
    page = inspect(EXPLORED).page
    title, keys = page.locator(".f-item h2.f-title"), page.keyboard
    expect(page.locator(".f-filters")).to_contain_text("2,006")
    expect(listed(page).first).to_have_text("find_order")
    assert listed(page).count() < 100

    keys.press("/")
    keys.type("门店")
    expect(page.locator(".f-sidebar-footer")).to_have_text("2,000 found")
    for key, name in [("Enter", 0), ("ArrowDown", 1), ("End", 1999), ("ArrowUp", 1998)]:
        keys.press(key)
        expect(title).to_have_text(f"report_{name}")
        expect(page.locator(".f-list [aria-selected=true]")).to_be_in_viewport()

    keys.press("2")
    expect(page.locator("[data-tab=traffic]")).to_be_visible()
    keys.press("ArrowLeft")
    expect(title).to_be_visible()
    keys.press("/")
    keys.type("第1234号")
    expect(listed(page)).to_have_text(["report_1234"])
    keys.press("Enter")
    expect(title).to_have_text("report_1234")
    keys.press("Enter")
    keys.type("1/2")  # In a field, these are not shortcuts.
    expect(page.locator(".f-item-body :focus")).to_have_value("1/2")
    keys.press("Escape")
    expect(page.get_by_role("listbox", name="What the server offers")).to_be_focused()


def test_all_that_a_server_says_of_itself_is_text(inspect):
    def quirk(request):
        results = {
            "initialize": {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}, "resources": {}, "prompts": {}, MARKUP: {MARKUP: 1}},
                "serverInfo": {"name": MARKUP, "version": MARKUP, "title": MARKUP},
                "instructions": MARKUP,
            },
            "tools/list": {"tools": [item | {"inputSchema": schema}, {"name": 7, "title": []}]},
            "resources/list": {"resources": [item | {"uri": f"javascript:{MARKUP}"}]},
            "prompts/list": {"prompts": [item | {"arguments": [item]}]},
        }
        if request.rpc == "notifications/initialized":
            return 202, {}, b""
        if request.rpc == "resources/templates/list":
            return {"error": {"code": -32603, "message": MARKUP}}
        return {"result": results[request.rpc]} if request.rpc in results else None

    item = dict.fromkeys(["name", "title", "description", "mimeType"], MARKUP)
    item |= {"annotations": {"audience": [MARKUP]}, "icons": [{"src": "x"}]}
    schema = {"type": "object", "properties": {MARKUP: {"description": MARKUP}}}
    with Fake(quirk) as fake:
        inspector = inspect(fake.url)
        page = inspector.page
        expect(page.locator(".f-steps")).to_be_visible()
        for _ in range(2):  # The first page comes as HTML, and a change comes over the socket.
            expect(page.locator(".f-document h2")).to_have_text(MARKUP)
            expect(page.locator(".f-instructions")).to_have_text(MARKUP)
            expect(page.locator(".f-document [role=alert]")).to_contain_text(MARKUP)
            expect(listed(page)).to_have_text([MARKUP, "7", MARKUP, MARKUP])
            for kind in ("tool", "resource", "prompt"):
                page.locator(f"[role=option][data-kind={kind}]").first.click()
                expect(page.locator(".f-item h2.f-title")).to_have_text(MARKUP)
                expect(page.locator(".f-item-head .f-description")).to_have_text(MARKUP)
            listed(page).nth(1).click()
            expect(page.locator(".f-item h2.f-title")).to_have_text("7")
            assert page.evaluate("window.ran") is None
            assert page.locator("img, a[href^=javascript]").count() == 0
            page.reload()
            page.wait_for_function("window.did_handshake")
