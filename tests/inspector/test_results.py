"""Results and the copy menu, in a browser."""

import json
import os
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.browser import everything
from support.processes import SERVERS, program, run, serve_http

pytestmark = pytest.mark.slow

MARKUP = '<img src="http://127.0.0.1:9/x" onerror="window.ran = 1"><script>'


def call(inspector, name, kind="tool", **arguments):
    """Run an item from its form, and return the result's view."""
    inspector.select(name, kind)
    for label, value in arguments.items():
        inspector.page.get_by_label(label, exact=True).fill(value)
    inspector.page.locator("[data-action=run]").click()
    result = inspector.page.locator(".f-item .result").first
    expect(result).to_be_visible()
    return result


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def download(page, link):
    with page.expect_download() as started:
        link.click()
    return started.value.suggested_filename, started.value.path().read_bytes()


def copied(inspector, form):
    page = inspector.page
    page.evaluate("navigator.clipboard.writeText('')")
    page.get_by_role("button", name="Copy as").click()
    page.locator(".q-menu").get_by_text(form, exact=True).click()
    expect(page.locator(".q-menu")).to_have_count(0)
    page.evaluate("async () => { while (!await navigator.clipboard.readText()); }")
    return inspector.clipboard()


def test_text_and_data(inspect):
    inspector = inspect(SERVERS / "shown.py")
    page = inspector.page
    requested = []
    page.on("request", lambda request: requested.append(request.url))

    result = call(inspector, "report")
    expect(result.get_by_role("heading", name="每周报告")).to_be_visible()
    expect(result.get_by_role("cell", name="北京")).to_be_visible()
    expect(result.locator(".result-markdown a")).to_have_text(["the dashboard"])
    expect(result.locator("img, script")).to_have_count(0)
    expect(result).to_contain_text(MARKUP)
    expect(result).to_contain_text("{{ 6 * 7 }}")
    expect(result.locator(".result-tokens")).to_contain_text("tokens")
    button(result, "Plain text").click()
    expect(result).to_contain_text("**12%**")
    button(result, "Copy").click()
    expect(page.get_by_text("Copied", exact=True)).to_be_visible()
    assert inspector.clipboard().startswith("# 每周报告\n")

    result = call(inspector, "orders")
    rows = result.locator("tbody tr")
    expect(rows).to_have_count(50)
    expect(rows.nth(2)).to_contain_text(MARKUP)
    button(result, "id").click()
    expect(result.locator("th[aria-sort=ascending]")).to_be_visible()
    result.locator("th[aria-sort] button").click()
    expect(rows.first.locator("td").nth(1)).to_have_text("119")
    button(result, "Last page").click()
    expect(rows).to_have_count(20)
    rows.last.press("Enter")
    expect(result.get_by_role("tree")).to_contain_text('"北京"')
    expect(result.get_by_role("tree")).to_be_in_viewport()

    result = call(inspector, "customer")
    item = result.get_by_role("treeitem")
    expect(item.nth(1)).to_contain_text(str(2**63 + 1))
    item.filter(has_text="[200 … 249]").press("ArrowRight")
    expect(item.filter(has_text="249249")).to_be_visible()
    page.keyboard.press("c")
    expect(result.get_by_text("Value copied")).to_be_visible()
    assert json.loads(inspector.clipboard()) == list(range(200, 250))
    _, content = download(page, result.get_by_label("Download the whole result"))
    assert json.loads(content)["structuredContent"]["id"] == 2**63 + 1

    result = call(inspector, "large")
    expect(result.locator("pre")).to_contain_text("000000000 x")
    button(result, "Last page").click()
    expect(result.locator("pre")).to_contain_text("000099999 x")
    assert len(result.inner_text()) < 30_000
    link = result.get_by_label("Download", exact=True)
    assert len(download(page, link)[1]) == 10_000_000
    address = link.evaluate("link => link.href")

    result = call(inspector, "review", "prompt")
    expect(result.locator(".result-role")).to_have_text(["user", "assistant"])
    assert page.request.get(address).status == 404  # The large result has been let go.
    assert page.evaluate("window.ran") is None
    assert [url for url in requested if ":9/" in url] == []


def test_media_and_errors(inspect):
    inspector = inspect(SERVERS / "shown.py")
    page = inspector.page

    result = call(inspector, "media")
    drawing = result.locator("img").first
    expect(drawing).to_have_js_property("naturalWidth", 240)
    expect(result.get_by_text("The browser cannot read this data")).to_be_visible()
    sound = result.locator("audio")
    expect(sound).to_have_js_property("duration", 2)
    assert sound.evaluate("sound => sound.seekable.end(0)") == 2
    name, content = download(page, result.get_by_role("link", name="报表.html"))
    assert (name, content) == ("报表.html", b"<script>window.top.ran = 1</script>")
    expect(result.get_by_role("cell", name="a, b")).to_be_visible()
    button(result, "Read resource").click()
    expect(result.locator(".result-link strong")).to_have_text("Li Lei")
    # Even by its own address, the drawing is a file and not a page.
    with page.expect_download():
        page.evaluate("address => { location = address; }", drawing.get_attribute("src"))

    result = call(inspector, "refuse")
    expect(result.get_by_role("alert")).to_contain_text("The tool reported an error")
    expect(result).to_contain_text(MARKUP)

    alert = call(inspector, "break_down").get_by_role("alert")
    for part in ("JSON-RPC error", "-32011", "The warehouse is closed.", "09:00"):
        expect(alert).to_contain_text(part)

    alert = call(inspector, "break_promise").get_by_role("alert")
    expect(alert).to_contain_text("does not fit the tool's output schema")
    page.get_by_role("button", name="中文").click()
    expect(alert).to_contain_text("不符合")
    assert page.evaluate("window.ran") is None


def test_results_of_server_everything(inspect):
    inspector = inspect(everything())
    result = call(inspector, "get-tiny-image")
    expect(result.locator("img")).to_have_js_property("naturalWidth", 20)
    result = call(inspector, "get-resource-links")
    button(result, "Read resource").nth(1).click()
    expect(result.locator(".result-link .result")).to_contain_text("plaintext resource")
    result = call(inspector, "architecture.md", "resource")
    expect(result.locator(".result-markdown h1")).to_contain_text("Architecture")


def test_copied_calls_run(inspect, tmp_path):
    awkward = 'it\'s "中文" $HOME `id` \\'
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {"PATH": path, "MCP_X_TEAM": "t", "FERRULE_TOKEN": "t"}
    program("curl")
    with serve_http(SERVERS / "shown.py", cwd=tmp_path) as server:
        inspector = inspect(server.url, "--token", "SECRET-1", "-H", "X-Team: SECRET-2")
        call(inspector, "echo", text=awkward, password="SECRET-3")
        for form, shell in (("ferrule call", "sh"), ("curl", "sh"), ("Python", sys.executable)):
            snippet = copied(inspector, form)
            assert "SECRET" not in snippet
            assert "Recorded." in run(shell, "-c", snippet, env=env).stdout
        notice = "Fill in: $MCP_X_TEAM, $FERRULE_TOKEN, <password>"
        expect(inspector.page.get_by_text(notice).first).to_be_visible()
    calls = map(json.loads, (tmp_path / "calls.jsonl").read_text("utf-8").splitlines())
    assert [(one["text"], one["password"]) for one in calls] == [
        (awkward, "SECRET-3"),
        *[(awkward, "<password>")] * 3,
    ]
