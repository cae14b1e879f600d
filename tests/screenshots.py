"""Makes the pictures of the inspector in docs/images. Run `python dev.py screenshots`."""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from support.browser import Inspector, InspectorProcess, chromium
from support.processes import ROOT, serve_http

SIZE = {"width": 1280, "height": 720}
QUERY = "SELECT id, customer, total FROM orders"


def call(inspector, tool, **arguments):
    panel = inspector.show("explore")
    inspector.select(tool)
    panel.locator(".f-search input").fill("")
    for name, value in arguments.items():
        panel.get_by_role("textbox", name=name, exact=True).fill(value)
    shown = panel.locator(".f-run")
    before = shown.get_attribute("id") if shown.count() else "none"
    panel.locator("[data-action=run]").click()
    expect(shown).not_to_have_id(before)
    expect(shown).to_have_attribute("data-status", "ok")


def picture(inspector, path):
    inspector.page.mouse.move(0, 0)
    inspector.page.screenshot(path=path, animations="disabled")


def explore(inspector, path):
    call(inspector, "shop_query", sql=QUERY)
    expect(inspector.page.locator(".result-table td").first).to_be_visible()
    picture(inspector, path)


def history(inspector, path):
    call(inspector, "shop_orders_of", customer="李雷")
    call(inspector, "shop_orders_of", customer="韩梅梅")
    panel = inspector.show("history")
    panel.get_by_role("option").filter(has_text="韩梅梅").click()
    expect(panel.locator(".f-run")).to_contain_text("Run #3")
    panel.get_by_role("button", name="Compare", exact=True).click()
    inspector.page.locator(".q-menu").get_by_text("#2 shop_orders_of").click()
    expect(panel.locator(".diff ins").first).to_be_visible()
    picture(inspector, path)


def traffic(inspector, path):
    panel = inspector.show("traffic")
    panel.locator("[data-kind]").filter(has_text="shop_query").click()
    expect(panel.locator("[data-side=reply]")).to_contain_text("200 OK")
    picture(inspector, path)


def app(inspector, path):
    call(inspector, "show_orders")
    frame = inspector.page.frame_locator(".f-app iframe").frame_locator("iframe")
    expect(frame.locator("#total")).to_have_text("1,528")
    picture(inspector, path)


def make(browser, folder):
    """Write each picture into the folder."""
    with contextlib.ExitStack() as stack:
        copy = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shutil.copytree(ROOT / "examples", copy / "examples")
        config = copy / "examples/sources/config.toml"
        # The example's API is not running, which the page would show as a fault.
        config.write_text(config.read_text("utf-8").partition("[apis.")[0], "utf-8")

        def inspect(target, **options):
            process = stack.enter_context(InspectorProcess(target, cwd=copy))
            inspector = Inspector(browser, process, viewport=SIZE, **options)
            stack.callback(inspector.context.close)
            inspector.wait_for_state("connected")
            return inspector

        url = stack.enter_context(serve_http(config)).url
        inspector = inspect(url)
        explore(inspector, folder / "explore.png")
        history(inspector, folder / "history.png")
        traffic(inspector, folder / "traffic.png")
        explore(inspect(url, locale="zh-CN"), folder / "explore.zh.png")
        app(inspect("examples/chart/server.py", color_scheme="dark"), folder / "app.png")


if __name__ == "__main__":
    with chromium() as browser:
        make(browser, Path(sys.argv[1]) if sys.argv[1:] else ROOT / "docs/images")
