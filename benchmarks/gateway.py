"""The gateway beside FastMCP's proxy. CPU and memory are the front's."""

import contextlib
from unittest import mock

from benchmarks import harness, load, serving
from benchmarks.guarding import TOKEN, config
from benchmarks.harness import FERRULE, PEER_PYTHON, SERVERS
from benchmarks.servers import with_reports

FRONTS = ("Ferrule", "FastMCP")
OVER_HTTP = ["--transport", "http", "--port"]
TEAM = f"""
auth.tokens.alice = {{ token = "{TOKEN}", roles = ["clerk"] }}
roles.clerk = {{ tools = ["add", "report_*"], rate = "100000000/minute" }}
"""


@contextlib.contextmanager
def upstream_at(argv):
    """Yields its URL. It runs today's code, also behind the gateway of an earlier commit."""
    with contextlib.ExitStack() as stack:
        with mock.patch.dict(harness.ENV, PYTHONPATH="", XDG_STATE_HOME=str(harness.SCRATCH)):
            _, port = stack.enter_context(harness.listening(argv))
        yield f"http://127.0.0.1:{port}/mcp"


def front_of(front, upstream, is_guarded=False):
    """The command of a front, without its port. `upstream` is a URL alone, or a command."""
    if front == "FastMCP":
        token = ["--token", TOKEN] if is_guarded else []
        return [PEER_PYTHON, SERVERS / "with_fastmcp_proxy.py", *token, *upstream]
    first, *arguments = map(str, upstream)
    place = f"command = {first!r}\nargs = {arguments!r}" if arguments else f"url = {first!r}"
    file = config(f"{TEAM if is_guarded else ''}\n[upstreams.up]\nprefix = ''\n{place}")
    return [*FERRULE, "run", file, *OVER_HTTP]


@contextlib.contextmanager
def proxying(front, over_http, revision, seconds):
    upstream = serving.commands("async", over_http)["Ferrule"]
    with contextlib.ExitStack() as stack:
        if over_http:
            upstream = [stack.enter_context(upstream_at(upstream))]
        yield stack.enter_context(serving.over_http(front_of(front, upstream), revision, seconds))


@contextlib.contextmanager
def reporting(front, seconds, is_guarded=False, **call):
    headers = {"Authorization": f"Bearer {TOKEN}"} if is_guarded else {}
    with (
        upstream_at([*FERRULE, "run", SERVERS / "with_reports.py", *OVER_HTTP]) as url,
        harness.listening(front_of(front, [url], is_guarded)) as (process, port),
    ):
        if is_guarded and load.post(port, load.INITIALIZE, load.HEADERS).status != 401:
            raise RuntimeError(f"{front} took a request with no token")
        yield harness.meter(process.pid, load.Http(port, load.MODERN, headers, **call), seconds)


def tables(options):
    seconds = options.seconds
    team = {name: reporting(name, seconds, is_guarded=True) for name in FRONTS}
    yield "A team's gateway", team
    for transport in ("HTTP", "stdio"):
        for era, revision in (("modern", load.MODERN), ("legacy", load.LEGACY)):
            fronts = {
                name: proxying(name, transport == "HTTP", revision, seconds) for name in FRONTS
            }
            yield f"Gateway, {era} caller, {transport} upstream", fronts
    for tool, text in (("text", with_reports.TEXT), ("rows", with_reports.ROWS_AS_TEXT)):
        fronts = {name: reporting(name, seconds, tool=tool, text=text) for name in FRONTS}
        yield f"Gateway, 1 MB of {tool}", fronts
