import contextlib
import os
import signal

import pytest

from support.peers import LEGACY, MODERN, HttpPeer, SsePeer, StdioPeer
from support.processes import IS_WINDOWS, SERVERS, move_home, serve_http, serve_stdio
from support.services import Redis
from support.turns import turn


def pytest_configure():
    # A suite that runs in the background ignores SIGINT, and its subprocesses would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


def pytest_collection_modifyitems(config, items):
    """Leave out the tests that are for the other kind of system."""
    left_out = [item for item in items if not _suits_this_system(item)]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if _suits_this_system(item)]


def _suits_this_system(item):
    if not IS_WINDOWS:
        return not item.get_closest_marker("windows")
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    needs_redis = "redis" in item.fixturenames or "redis" in parameters
    return not (item.get_closest_marker("posix") or needs_redis)


# First, so that the wait for a turn does not count against the test's timeout.
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    with turn(item.config, is_alone=bool(item.get_closest_marker("alone"))):
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"Would have been skipped: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """Tests neither read the developer's settings nor write to their folders."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("FERRULE_", "OPENAI_")) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        move_home(patch, tmp_path_factory.mktemp("home"))
        yield


@pytest.fixture(scope="session")
def http_server():
    with serve_http(SERVERS / "sample.py") as process:
        yield process


@pytest.fixture(scope="session")
def url(http_server):
    return http_server.url


@pytest.fixture(scope="session")
def _stdio_peers():
    with contextlib.ExitStack() as stack:
        yield {
            revision: StdioPeer(stack.enter_context(serve_stdio(SERVERS / "sample.py")), revision)
            for revision in (MODERN, LEGACY)
        }


@pytest.fixture(params=["modern-http", "legacy-http", "modern-stdio", "legacy-stdio", "legacy-sse"])
def peer(request, http_server):
    """A client of the sample server, once for each era and transport."""
    era, transport = request.param.split("-")
    revision = MODERN if era == "modern" else LEGACY
    if transport == "stdio":
        peer = request.getfixturevalue("_stdio_peers")[revision]
        while not peer.heard.empty():
            peer.heard.get()
    else:
        url = http_server.url
        peer = HttpPeer(url, revision) if transport == "http" else SsePeer(url[:-3] + "sse")
        peer.process = http_server
    with peer:
        yield peer
    assert peer.strays == []


@pytest.fixture(scope="session")
def database_servers(tmp_path_factory):
    from support.databases import Servers

    with Servers(tmp_path_factory.mktemp("databases")) as servers:
        yield servers


@pytest.fixture
def redis(tmp_path):
    with Redis(tmp_path) as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def store_url(request, tmp_path):
    is_file = request.param == "sqlite"
    return f"sqlite:///{tmp_path}/state.db" if is_file else request.getfixturevalue("redis").url
