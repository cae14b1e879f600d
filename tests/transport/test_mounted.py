import sys

from support.peers import MODERN, HttpPeer, SsePeer, post_modern, text, tool
from support.processes import PATIENCE, SERVERS, Process


def uvicorn(name):
    return Process(
        sys.executable,
        "-m",
        "uvicorn",
        f"mounted:{name}",
        "--port",
        "0",
        "--no-access-log",
        cwd=SERVERS,
    )


def test_two_mounted_servers_each_start_once():
    with uvicorn("app") as process:
        url = process.url
        with HttpPeer(f"{url}/orders/mcp", MODERN) as peer:
            together = [peer.start("tools/call", tool("which")) for _ in range(5)]
            assert {text(one.result(PATIENCE)["result"]) for one in together} == {"orders"}
        with SsePeer(f"{url}/orders/sse") as peer:
            assert text(peer.call("which")) == "orders"
        assert "/orders/mcp" in post_modern(f"{url}/orders/", "tools/list").error
        assert (
            post_modern(f"{url}/stock/", "tools/list", headers={"Host": "a.example.test"}).status
            == 200
        )
        with HttpPeer(f"{url}/stock/") as peer:
            assert text(peer.call("which")) == "stock"
            peer.listen()
            process.stop()
            process.wait()
    assert (process.log.count("orders began"), process.log.count("stock began")) == (1, 1)


def test_as_the_main_app_it_follows_the_lifespan():
    with uvicorn("alone") as process:
        url = process.url
        assert "alone began" in process.log
        assert text(HttpPeer(f"{url}/mcp").call("which")) == "alone"
    assert "alone ended" in process.log


def test_behind_a_proxy_that_strips_a_prefix():
    with uvicorn("proxied") as process:
        assert text(HttpPeer(f"{process.url}/orders/mcp").call("which")) == "proxied"
