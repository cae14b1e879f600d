"""Calling a server from the page, in a browser."""

import pytest
from playwright.sync_api import expect

from support.processes import SERVERS

pytestmark = pytest.mark.slow


def test_a_call(inspect):
    inspector = inspect(SERVERS / "sample.py")
    page = inspector.page
    inspector.select("add")
    page.get_by_label("a", exact=True).fill("20")
    page.get_by_label("b", exact=True).fill("22")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".f-run")).to_contain_text("42")
