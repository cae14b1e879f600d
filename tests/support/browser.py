"""The inspector in a real browser."""

import contextlib
import shlex
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from support.processes import FERRULE, PATIENCE, PEERS, Process, node, program

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
_LOOPBACK = ("127.0.0.1", "localhost")


def everything():
    """The TARGET for npm's server-everything."""
    script = PEERS / "node/node_modules/@modelcontextprotocol/server-everything/dist/index.js"
    return shlex.join([node(), str(script), "stdio"])


@contextlib.contextmanager
def chromium():
    """Chromium from PATH, which can reach only loopback."""
    path = program("chromium")
    expect.set_options(timeout=PATIENCE * 1000 / 2)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


class InspectorProcess(Process):
    """`ferrule inspect`, once it has printed its `link`."""

    def __init__(self, *arguments, opens_browser=False, **keywords):
        options = [] if opens_browser else ["--no-browser"]
        # NiceGUI starts and stops in another way if it sees this variable.
        as_a_user = ["env", "-u", "PYTEST_CURRENT_TEST"]
        super().__init__(*as_a_user, *FERRULE, "inspect", *arguments, *options, **keywords)
        self.link = self.popen.stdout.readline().decode().strip()
        if not self.link:
            self.__exit__()
            raise AssertionError(f"The inspector did not start:\n{self.log}")


class Inspector:
    """A Playwright `page` on an inspector's `process`.

    `problems` has each script error, and each request to another host. `options` go to Playwright's
    `new_context`: `locale="zh-CN"`, `color_scheme="dark"`, `viewport=...`.
    """

    def __init__(self, browser, process, **options):
        self.process = process
        self.problems = []
        defaults = {"viewport": {"width": 1280, "height": 800}, "locale": "en-US"}
        self.context = browser.new_context(**defaults | options)
        self.context.grant_permissions(["clipboard-read", "clipboard-write"])
        self.context.set_default_timeout(PATIENCE * 1000 / 2)
        self.context.on("weberror", lambda event: self.problems.append(str(event.error)))
        self.context.on("request", lambda request: self._check_host(request.url))
        self.page = self.context.new_page()
        self.page.on("websocket", lambda socket: self._check_host(socket.url))
        self.page.on("console", self._check_console)
        self.page.goto(process.link)
        self.page.wait_for_function("window.did_handshake")

    def wait_for_state(self, state):
        """Wait until the session is `connecting`, `login`, `connected` or `failed`."""
        expect(self.page.locator(".f-status")).to_have_attribute("data-state", state)

    def select(self, name, kind="tool"):
        """Select a tool, resource, template or prompt by its name, in the Explore tab."""
        self.page.locator(".f-search input").fill(name)
        self.page.locator(f'[role=option][data-kind={kind}][data-name="{name}"]').click()
        expect(self.page.locator(".f-item h2.f-title")).to_have_text(name)

    def show(self, tab):
        """Show the tab `explore`, `traffic` or `history`, and return its panel."""
        panel = self.page.locator(f"[data-tab={tab}]")
        self.page.locator(f"#{panel.get_attribute('aria-labelledby')}").click()
        expect(panel).to_be_visible()
        return panel

    def clipboard(self):
        return self.page.evaluate("navigator.clipboard.readText()")

    def _check_host(self, url):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https", "ws", "wss") and parts.hostname not in _LOOPBACK:
            self.problems.append(f"A request to another host: {url}")

    def _check_console(self, message):
        # Vue catches a component's errors, and only prints them.
        if message.type == "error" and message.text.startswith(("TypeError", "ReferenceError")):
            self.problems.append(message.text)
