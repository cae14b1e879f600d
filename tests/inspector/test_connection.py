"""What the page shows while a server fails, restarts, changes or wants a login."""

import json
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from support.fake import Fake
from support.issuer import Issuer
from support.peers import LEGACY
from support.processes import SERVERS, serve_http

pytestmark = pytest.mark.slow

EXPLORED = SERVERS / "explored.py"


def first_field(page):
    return page.locator(".f-item-body").locator("input, textarea").first


def call(inspector, name):
    inspector.select(name)
    inspector.page.locator(".f-item-body .f-primary").first.click()


def test_a_subprocess_that_fails_is_explained_mended_and_followed(inspect, tmp_path):
    (tmp_path / "broken").touch()
    inspector = inspect(EXPLORED, state="failed")
    page, diagnosis = inspector.page, inspector.page.locator(".f-diagnosis")
    expect(diagnosis).to_contain_text("Cannot connect to explored.py")
    expect(diagnosis.locator(".f-problem")).to_contain_text("No module named 'orders'")
    expect(diagnosis).to_contain_text("Run the command yourself")
    expect(diagnosis.locator("[data-status=fault]")).to_contain_text("Reach")

    (tmp_path / "broken").unlink()
    diagnosis.get_by_role("button", name="Restart the server").click()
    inspector.wait_for_state("connected")
    call(inspector, "grow")
    inspector.select("grown")
    expect(page.get_by_text("The doctor's findings (1)")).to_be_visible()

    page.locator(".f-header").get_by_role("button", name="Restart the server").click()
    expect(page.get_by_text("The server no longer lists this.")).to_be_visible()
    inspector.select("refund")
    first_field(page).fill("订单-7")
    (tmp_path / "many").write_text("1")
    page.locator(".f-header").get_by_role("button", name="Restart the server").click()
    expect(page.locator(".f-filters")).to_contain_text("Tools7")
    expect(first_field(page)).to_have_value("订单-7")


def test_what_was_typed_outlasts_a_server_that_is_edited_and_restarted(inspect, tmp_path):
    script = tmp_path / "server.py"
    script.write_bytes(EXPLORED.read_bytes())
    with serve_http(script) as server:
        inspector = inspect(server.url, "--revision", LEGACY)
        page = inspector.page
        expect(page.locator(".f-facts")).to_contain_text(LEGACY)
        inspector.select("refund")
        first_field(page).fill("订单-7")
    expect(page.locator(".f-notice")).to_contain_text("The connection is lost.")
    expect(first_field(page)).to_have_value("订单-7")

    script.write_bytes(EXPLORED.read_bytes().replace(b"reason: str", b"explanation: str"))
    with serve_http(script, "--port", urlsplit(server.url).port):
        expect(page.locator(".f-item-body")).to_contain_text("explanation")
        expect(page.locator(".f-notice")).to_be_empty()
        expect(first_field(page)).to_have_value("订单-7")
        expect(page.locator(".f-search input")).to_have_value("refund")


def test_a_login_is_made_from_the_page_and_then_saved(inspect, tmp_path):
    env = {"BROWSER": "true", "XDG_STATE_HOME": str(tmp_path)}
    with Fake(Issuer()) as fake:
        inspector = inspect(fake.url, "--oauth", state="login", env=env)
        inspector.page.get_by_role("link", name="Open the login page").click()
        inspector.wait_for_state("connected")
        expect(inspector.page.locator("[data-status=ok]", has_text="Credentials")).to_be_visible()
        assert fake.quirk.grants == ["authorization_code"]
        assert "access-0" not in inspector.page.content() + inspector.process.log


def test_an_entry_of_a_hosts_file_with_a_token_that_is_not_yet_valid(inspect, tmp_path):
    with Fake(Issuer()) as fake:
        servers = {"shop": {"url": fake.url}, "other": {"command": "false"}}
        (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        options = ["--server", "shop", "--token", "t0ps3cret", "-H", "X-Team: blue"]
        inspector = inspect("mcp.json", *options, state="failed")
        page = inspector.page
        expect(page.locator(".f-diagnosis")).to_contain_text("Give valid credentials with --token")
        expect(page.locator(".f-evidence")).to_contain_text("401")
        assert "t0ps3cret" not in page.content() + inspector.process.log

        fake.quirk.access.add("t0ps3cret")
        page.locator(".f-diagnosis").get_by_role("button", name="Reconnect").click()
        inspector.select("hello")
        assert {request.headers["X-Team"] for request in fake.requests if request.rpc} == {"blue"}
