"""The Traffic tab, in a browser."""

import shutil

import pytest
from playwright.sync_api import expect

from support.browser import everything
from support.processes import ROOT, SERVERS, serve_http
from support.traces import append, lines, notification, record, reply, request

pytestmark = pytest.mark.slow

MARKUP = '<img src="x" onerror="window.ran = 1"> {{ 6 * 7 }}'


class Traffic:
    def __init__(self, inspector):
        self.page = inspector.page
        self.panel = inspector.show("traffic")
        self.table = self.panel.get_by_role("grid")
        self.rows = self.table.locator("[data-kind]")
        self.names = self.rows.locator(".traffic-name")
        self.search = self.panel.locator("input[type=search]")
        self.footer = self.panel.locator(".traffic-footer")
        self.request = self.panel.locator("[data-side=request]")
        self.reply = self.panel.locator("[data-side=reply]")

    def press(self, name):
        self.panel.get_by_role("button", name=name, exact=True).click()

    def choose(self, label, option):
        self.panel.locator(".traffic-choice", has=self.page.get_by_label(label)).click()
        self.page.get_by_role("option", name=option, exact=True).click()

    def export(self, path):
        with self.page.expect_download() as download:
            self.press("Export")
        download.value.save_as(path)
        return path


def test_a_live_servers_traffic_is_shown_and_exported(inspect, tmp_path):
    with serve_http(SERVERS / "talkative.py") as server:
        traffic = Traffic(inspect(server.url, "--header", "X-Api-Key: hunter2"))
        traffic.rows.filter(has_text="tools/list").first.click()
        expect(traffic.request).to_contain_text(f"POST {server.url}")
        expect(traffic.request).to_contain_text("X-Api-Key[redacted]")
        meta = traffic.request.get_by_role("treeitem").filter(has_text="_meta")
        expect(meta).to_have_attribute("aria-expanded", "false")
        expect(traffic.reply).to_contain_text("200 OK")
        expect(traffic.reply).to_contain_text("tools")
        traffic.search.fill("Take a secret")
        expect(traffic.rows).to_have_count(1)
        exported = traffic.export(tmp_path / "export.jsonl")
        assert "hunter2" not in exported.read_text("utf-8") + traffic.page.content()
        shown = traffic.rows.inner_text()
        traffic.search.fill("")
        traffic.press("Clear")
        expect(traffic.rows.filter(has_text="tools/list")).to_have_count(0)
    again = Traffic(inspect(exported, state=None))
    expect(again.rows).to_have_text([shown], use_inner_text=True)


def test_another_sdks_handshake_and_stderr(inspect):
    traffic = Traffic(inspect(everything()))
    traffic.rows.filter(has_text="resources/templates/list").first.click()
    expect(traffic.reply).to_contain_text("resourceTemplates")
    traffic.choose("Kind of row", "stderr")
    expect(traffic.rows.filter(has_text="/list")).to_have_count(0)
    traffic.rows.first.click()
    expect(traffic.request).to_contain_text("Starting default (STDIO) server")


def test_a_file_is_followed_as_it_grows_is_truncated_and_is_rotated(inspect, tmp_path):
    path = tmp_path / "host.jsonl"
    path.touch()
    traffic = Traffic(inspect(path, state=None))
    expect(traffic.panel).to_contain_text("Waiting for lines")

    progress = notification("progress", {"progressToken": 1, "progress": 2, "total": 5}, at=40)
    answer = lines(reply(1, MARKUP, is_error=True, at=1500))
    append(path, lines(request(1, MARKUP), progress) + answer[:50])
    traffic.rows.first.click()
    expect(traffic.reply).to_contain_text("No reply has come.")
    expect(traffic.reply).to_contain_text("2 / 5")
    append(path, answer[50:] + MARKUP.encode() + b"\n")
    expect(traffic.reply).to_contain_text("isError")
    expect(traffic.rows.first).to_contain_text("1.50 s")
    expect(traffic.names).to_have_text([MARKUP, "2", MARKUP])
    assert traffic.page.evaluate("window.ran") is None

    path.write_bytes(lines(request(2, "second"), reply(2)))
    expect(traffic.footer).to_contain_text("truncated")
    path.rename(tmp_path / "host.jsonl.1")
    append(path, lines(request(3, "third"), record("server", exit=7)))
    expect(traffic.footer).to_contain_text("rotated")
    expect(traffic.names).to_have_text([MARKUP, "2", MARKUP, "second", "third", ""])

    traffic.panel.get_by_role("checkbox", name="Errors only").click()
    expect(traffic.names).to_have_text([MARKUP, MARKUP, "third", ""])
    traffic.panel.get_by_role("checkbox", name="Slower than 1 s").click()
    expect(traffic.names).to_have_text([MARKUP])
    traffic.search.fill("nothing has this")
    expect(traffic.panel).to_contain_text("No row matches")
    traffic.page.get_by_role("button", name="中文").click()
    expect(traffic.panel).to_contain_text("没有匹配的记录")
    expect(traffic.table).to_contain_text("耗时")


def test_a_long_trace_by_keyboard(inspect, tmp_path):
    path = tmp_path / "long.jsonl"
    for number in range(5000):
        append(path, lines(request(number, f"tool {number}"), reply(number, f"text {number}")))
    traffic = Traffic(inspect(path, state=None))
    expect(traffic.names.last).to_have_text("tool 4999")
    expect(traffic.names.last).to_be_in_viewport()
    assert traffic.rows.count() < 150

    selected = traffic.table.locator("[aria-selected=true]")
    traffic.rows.filter(has_text="tool 4997").click()
    expect(traffic.reply).to_contain_text("text 4997")
    expect(selected).to_be_in_viewport()
    traffic.table.press("Home")
    traffic.table.press("ArrowDown")
    expect(selected).to_contain_text("tool 1")
    expect(traffic.footer).to_contain_text("Paused")
    append(path, lines(request(5000, "newest")))
    expect(traffic.footer).to_contain_text("Rows: 5,001")
    expect(selected).to_be_in_viewport()
    traffic.table.press("Escape")
    expect(traffic.reply).to_be_hidden()

    traffic.table.press("/")
    traffic.page.keyboard.type("text 4321")
    expect(traffic.names).to_have_text(["tool 4321"])
    expect(traffic.names).to_be_in_viewport()
    traffic.search.fill("")
    expect(traffic.footer).not_to_contain_text(" of ")
    expect(traffic.names.filter(has_text="tool 4321")).to_be_in_viewport()
    traffic.press("Follow")
    expect(traffic.names.filter(has_text="newest")).to_be_in_viewport()


def test_an_audit_log_by_caller(inspect, tmp_path):
    path = shutil.copy(ROOT / "tests/stored/traces-1/audit.jsonl", tmp_path)
    traffic = Traffic(inspect(path, state=None))
    expect(traffic.rows.locator(".traffic-caller")).to_have_text(["alice", "alice", "bob"])
    traffic.rows.nth(1).click()
    expect(traffic.request).to_contain_text("duration_ms")
    traffic.choose("Caller", "bob")
    expect(traffic.rows).to_have_count(1)
    expect(traffic.rows).to_contain_text("Refused")
    expect(traffic.rows.locator(".traffic-reason")).to_contain_text("fail")
