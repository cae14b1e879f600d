"""The inspector shows MCP Apps in a browser."""

import json
import re
import select
import shlex
import socket
import sys

import pytest
from playwright.sync_api import expect

from support.processes import FERRULE, PEERS, ROOT, SERVERS, configured

pytestmark = pytest.mark.slow

LIBRARY = PEERS / "node/node_modules/@modelcontextprotocol/ext-apps/dist/src/app-with-deps.js"
ON_THE_LIBRARY = """
const app = (window.app = new window.App({ name: "test", version: "1" }));
const show = (id) => (value) => (document.getElementById(id).textContent = JSON.stringify(value));
app.ontoolinput = show("input");
app.ontoolresult = (result) => show("result")(result.structuredContent);
app.ontoolcancelled = show("result");
app.onhostcontextchanged = () => show("context")(app.getHostContext());
app.onteardown = async () => {
  await app.callServerTool({ name: "save", arguments: { text: "at the teardown" } });
  return {};
};
await app.connect();
show("context")(app.getHostContext());
"""


def library_page():
    """A page on the official library, whose bundle is a module that exports `App`."""
    if not LIBRARY.exists():
        pytest.skip("The official MCP Apps library is not installed. Run python dev.py test.")
    bundle = LIBRARY.read_text("utf-8")
    name = re.search(r"([\w$]+) as App\b", bundle)[1]
    return f"""<!doctype html><body style="margin: 0; overflow-wrap: anywhere">
        <div id=input></div><div id=result></div><div id=context></div>
        <script type=module>{bundle}; window.App = {name}</script>
        <script type=module>{ON_THE_LIBRARY}</script>"""


@pytest.fixture
def inspect_page(inspect, tmp_path):
    """Inspects a server whose tool `show` has this HTML."""

    def start(html):
        page = tmp_path / "page.html"
        page.write_text(html, "utf-8")
        return inspect(shlex.join([sys.executable, str(SERVERS / "with_apps.py"), str(page)]))

    return start


def run(inspector, tool, state="ready"):
    inspector.select(tool)
    inspector.page.locator("[data-action=run]").click()
    if state:
        expect(inspector.page.locator(".f-app")).to_have_attribute("data-state", state)


def app_of(page):
    """The App's own frame, inside the sandbox's."""
    body = page.frame_locator(".f-app iframe").frame_locator("iframe").locator("body")
    return body.element_handle().owner_frame()


def test_the_chart_through_a_gateway(inspect, tmp_path):
    command, *arguments = map(str, [*FERRULE, "run", ROOT / "examples/chart/server.py"])
    table = f"[upstreams.shop]\ncommand = {json.dumps(command)}\nargs = {json.dumps(arguments)}"
    inspector = inspect(configured(tmp_path, table))
    page = inspector.page
    run(inspector, "shop_show_orders")
    app = app_of(page)
    expect(app.locator("#total")).to_have_text("1,528")
    expect(page.locator(".f-run .result")).to_contain_text("268")
    app.get_by_label("Region").select_option("south")
    expect(app.locator("#total")).to_have_text("1,185")
    height = app.evaluate("document.documentElement.offsetHeight")
    expect(page.locator(".f-app iframe")).to_have_css("height", f"{height}px")

    page.get_by_role("button", name="Close the App").click()
    expect(page.get_by_text("The App is closed")).to_be_visible()
    expect(page.locator(".f-app-messages")).to_contain_text("← result #teardown")
    expect(page.locator("iframe")).to_have_count(0)
    page.get_by_role("button", name="Open the App").click()
    expect(app_of(page).locator("#total")).to_have_text("1,528")

    history = inspector.show("history")
    history.get_by_role("option").filter(has_text="south").click()
    expect(history.locator(".f-app")).to_have_attribute("data-state", "closed")
    history.get_by_role("button", name="Open the App").click()
    expect(app_of(history).locator("#total")).to_have_text("1,185")


def test_an_app_on_the_official_library(inspect_page):
    inspector = inspect_page(library_page())
    page = inspector.page
    run(inspector, "show")
    app = app_of(page)
    expect(app.locator("#result")).to_have_text('{"word":"hello"}')
    expect(app.locator("#input")).to_contain_text("arguments")
    expect(page.locator(".f-app")).to_contain_text("asks for: https://api.example.com, camera")

    def call(name, **arguments):
        script = "(call) => app.callServerTool(call).then((r) => r.content[0].text, String)"
        return app.evaluate(script, {"name": name, "arguments": arguments})

    assert call("save", text="中" * 100_000) == "100000"
    assert "may have 900000 bytes" in call("save", text='"' * 200_000)
    assert 'its visibility lacks "app"' in call("last_saved")
    assert "Unknown tool" in call("absent")
    read = app.evaluate("app.readServerResource({ uri: 'ui://apps/plain' })")
    assert read["contents"][0]["text"] == "Only text"

    app.evaluate("app.sendMessage({ role: 'user', content: [{ type: 'text', text: '<b>Hi' }] })")
    app.evaluate("app.updateModelContext({ structuredContent: { row: 3 } })")
    app.evaluate("app.openLink({ url: 'https://example.com/a' })")
    app.evaluate("app.sendLog({ level: 'info', data: 'A log line' })")
    expect(page.locator(".f-app-message")).to_have_text("<b>Hi")
    expect(page.locator(".f-app-context")).to_have_text('{"row":3}')
    expect(page.locator("a.f-app-link")).to_have_attribute("href", "https://example.com/a")
    expect(page.locator(".f-app-messages")).to_contain_text("A log line")
    assert len(inspector.context.pages) == 1  # Only the user opens a link.
    app.evaluate("document.body.style.height = '5000px'")
    expect(page.locator(".f-app iframe")).to_have_css("height", "720px")

    context = app.locator("#context")
    expect(context).to_contain_text('"theme":"light"')
    for theme in ("system", "light"):
        page.get_by_role("button", name=f"Theme: {theme}").click()
    expect(context).to_contain_text('"theme":"dark"')
    expect(context).to_contain_text('"--color-background-primary":"#17191d"')
    page.get_by_role("button", name="中文").click()
    expect(context).to_contain_text('"locale":"zh-CN"')
    page.get_by_role("button", name="English").click()

    # The App can still save its work when the user leaves it.
    inspector.select("last_saved")
    expect(page.get_by_text("Hidden from Apps")).to_be_visible()
    expect(page.locator("iframe")).to_have_count(0)
    run(inspector, "last_saved", state=None)
    expect(page.locator(".f-run .result")).to_contain_text("Saved: at the teardown")

    run(inspector, "broken", state="failed")
    expect(page.locator(".f-app")).to_contain_text("not 'text/plain'")
    expect(page.locator(".f-run .result")).to_contain_text("Still a result")


ATTEMPTS = """async ({ own, inspector, stun }) => {
  const outcome = (attempt) => Promise.resolve().then(attempt).catch(() => "refused");
  const load = (tag, fields) => new Promise((onload, onerror) =>
    document.body.append(Object.assign(document.createElement(tag), fields, { onload, onerror })));
  await outcome(async () => {
    const connection = new RTCPeerConnection({ iceServers: [{ urls: stun }] });
    connection.createDataChannel("x");
    await connection.setLocalDescription();
  });
  navigator.sendBeacon(own);
  outcome(() => load("link", { rel: "preconnect", href: own }));
  outcome(() => load("iframe", { src: own }));
  top.postMessage({ jsonrpc: "2.0", id: 1, method: "ui/initialize" }, "*");
  parent.postMessage({ jsonrpc: "2.0", method: "ui/notifications/sandbox-proxy-ready" }, "*");
  return Promise.all([
    () => top.document.title,
    () => top.location.href,
    () => parent.document.title,
    () => document.cookie,
    () => localStorage.length,
    () => { top.location = own; },
    () => open(own).closed,
    () => fetch(own, { mode: "no-cors" }),
    () => fetch(inspector, { mode: "no-cors" }),
    () => load("img", { src: own }),
    () => load("script", { src: own }),
    () => load("link", { rel: "stylesheet", href: own }),
    () => new Promise((onopen, onerror) =>
      Object.assign(new WebSocket(own.replace("http", "ws")), { onopen, onerror })),
  ].map(outcome));
}"""


def test_an_app_reaches_nothing_but_its_host(inspect_page):
    inspector = inspect_page("<!doctype html><p>It never starts.")
    page, link = inspector.page, inspector.process.link
    run(inspector, "show", state="initialize")
    app = app_of(page)
    known = app.evaluate("[document.baseURI, document.referrer, ...location.ancestorOrigins]")
    assert link.split("/")[3] not in str(known)
    sandbox = app.parent_frame.url
    assert sandbox.split("/")[2] != link.split("/")[2]
    for url in (sandbox + "x", link.replace(link.split("/")[2], sandbox.split("/")[2])):
        assert page.request.get(url).status == 403
    assert page.request.get(sandbox, headers={"Host": "example.com"}).status == 403

    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(("127.0.0.1", 0))
        own = f"http://127.0.0.1:{tcp.getsockname()[1]}/"
        places = {"own": own, "inspector": link, "stun": f"stun:127.0.0.1:{udp.getsockname()[1]}"}
        assert app.evaluate(ATTEMPTS, places) == ["refused"] * 13
        app.evaluate("(own) => { location = own; }", own)
        # This advice comes seconds later, so any connection has had its time.
        expect(page.get_by_text("The App has not sent ui/initialize")).to_be_visible()
        assert select.select([tcp, udp], [], [], 0)[0] == []
    expect(page.locator(".f-app-messages summary")).to_have_text("Messages: 2")
