"""Only the holder of the link reaches the inspector."""

import re
from urllib.parse import urlsplit

import aiohttp
import psutil
import pytest

from support.browser import InspectorProcess
from support.http import Reply

SOCKET = "_nicegui_ws/socket.io/?EIO=4&transport=websocket"


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    with InspectorProcess(cwd=tmp_path_factory.mktemp("empty")) as process:
        parts = urlsplit(process.link)
        process.origin, process.port = f"http://{parts.netloc}", parts.port
        process.secret = parts.path.strip("/")
        yield process
    assert process.secret not in process.log


async def opens_socket(url, headers):
    async with aiohttp.ClientSession() as session:
        try:
            async with session.ws_connect(url, headers=headers) as socket:
                return "sid" in await socket.receive_str()
        except aiohttp.WSServerHandshakeError:
            return False


def test_it_listens_on_loopback_only(process):
    sockets = psutil.Process(process.popen.pid).net_connections()
    listening = [tuple(one.laddr) for one in sockets if one.status == psutil.CONN_LISTEN]
    assert ("127.0.0.1", process.port) in listening
    assert [host for host, _ in listening] == ["127.0.0.1"] * 2  # The other holds Apps' frames.


def test_the_page_and_each_of_its_files_need_the_secret(process):
    page = Reply("GET", process.link).body.decode()
    paths = set(re.findall(rf'"/{process.secret}(/[^"]+\.(?:css|js))"', page))
    assert {"/static/base.css", "/static/page.js"} < paths
    for path in ["/", *paths]:
        assert Reply("GET", f"{process.origin}/{process.secret}{path}").status == 200, path
        assert Reply("GET", process.origin + path).status == 403, path


@pytest.mark.parametrize(
    "path",
    [
        "/{secret:.31}/",
        "/{secret}x/",
        "//{secret}/",
        "/x/../{secret}/",
        "/?{secret}",
        "/%E4%BD%A0%FF/",
        "/favicon.ico",
        "/download/1",
    ],
)
def test_a_wrong_link_says_what_to_do(process, path):
    reply = Reply("GET", process.origin + path.format(secret=process.secret))
    assert reply.status == 403
    assert b"Open the whole link" in reply.body
    assert process.secret not in f"{reply.headers}{reply.body}"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "LOCALHOST:{port}"}, 200),
        ({"Origin": "http://127.0.0.1:{port}"}, 200),
        ({"Host": "other.example:{port}"}, 403),
        ({"Host": "other.example:{port}", "Origin": "http://other.example:{port}"}, 403),
        ({"Host": "127.0.0.1"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin_must_be_its_own(process, headers, status):
    sent = {name: value.format(port=process.port) for name, value in headers.items()}
    assert Reply("GET", process.link, headers=sent).status == status


async def test_the_socket_needs_the_secret_the_host_and_the_origin(process):
    own = {"Origin": process.origin}
    assert await opens_socket(process.link + SOCKET, own)
    assert not await opens_socket(f"{process.origin}/{SOCKET}", own)
    for headers in ({}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}, own | {"Host": "a"}):
        assert not await opens_socket(process.link + SOCKET, headers), headers


@pytest.mark.parametrize("path", ["", "static/icon.svg", "missing"])
def test_each_response_keeps_the_page_to_itself(process, path):
    headers = Reply("GET", process.link + path).headers
    policy = dict(part.split(" ", 1) for part in headers["Content-Security-Policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == policy["form-action"] == "'none'"
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+", policy.pop("frame-src"))
    assert not re.search(r"\*|http|ws", " ".join(policy.values()))
    assert headers["Referrer-Policy"] == "no-referrer"
    assert headers["X-Content-Type-Options"] == "nosniff"


def test_no_source_file_is_served(process):
    for path in ("static/../access.py", "static/%2e%2e/access.py", "docs", "openapi.json"):
        assert Reply("GET", process.link + path).status == 404, path


def test_a_logged_path_has_no_secret(process):
    assert Reply("GET", f"{process.link}no-such-page").status == 404
    process.logged("no-such-page")
    assert process.secret not in process.log
