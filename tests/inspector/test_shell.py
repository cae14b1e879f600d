"""The page, its tabs and the Explore tab, in a browser."""

import pytest
from playwright.sync_api import expect

from support.browser import everything
from support.processes import SERVERS

pytestmark = pytest.mark.slow


def test_tabs_and_language(inspect):
    inspector = inspect(SERVERS / "sample.py")
    page = inspector.page
    inspector.select("add")
    expect(page.get_by_role("heading", name="add")).to_be_visible()
    page.get_by_role("button", name="中文").click()
    expect(page.get_by_role("tab", name="浏览")).to_be_visible()
    inspector.show("traffic")


def test_everything(inspect):
    inspect(everything()).select("echo")
