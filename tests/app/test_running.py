import shutil
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil
import pytest

from support.peers import MODERN, HttpPeer, SsePeer, StdioPeer, post_modern, text, tool
from support.processes import (
    DEMO,
    FERRULE,
    PATIENCE,
    SERVERS,
    Process,
    run,
    serve_http,
    serve_stdio,
)

SCRIPT = """
import os
from ferrule import Context, Server
server = Server("script")
server.tool(lambda: "{word}", name="word")
server.tool(lambda: os.getpid(), name="pid")
server.tool(lambda: os._exit(1), name="die")
server.tool(lambda: server.resource_updated("a://b"), name="touch")

@server.tool
async def block():
    os.write(2, b"blocking\\n")
    __import__("threading").Event().wait()

@server.tool
def ask(ctx: Context) -> str:
    return ctx.elicit("?")

server.run()
"""


@pytest.fixture
def script(tmp_path):
    file = tmp_path / "server.py"
    file.write_text(SCRIPT.format(word="old"))
    return file


def assert_refused(*argv, saying, **keywords):
    done = run(*FERRULE, "run", *argv, **keywords)
    assert (done.returncode, done.stdout) == (2, "")
    assert saying in done.stderr
    assert done.stderr.count("\n") == 1, done.stderr


@pytest.mark.parametrize(
    ("argv", "saying"),
    [
        ([DEMO, "--transport", "streamable"], "Did you mean 'streamable-http'?"),
        ([DEMO, "--transport", "stdio", "--workers", "2"], "--workers 1"),
        ([DEMO, "--port", "0", "--store", "mysql://u:hunter2@h"], "store that begins 'mysql'"),
        ([DEMO, "--port", "0", "--store", f"sqlite:///{DEMO}/server.py/x"], "Cannot use the store"),
        ([f"{DEMO}/server.py:sever", "--port", "0", "--workers", "2"], "Did you mean 'server'?"),
        (["missing.py"], "missing.py does not exist"),
        ([SERVERS], "neither config.toml nor server.py"),
    ],
)
def test_an_operators_mistake_gets_one_line(argv, saying):
    assert_refused(*argv, saying=saying)


def test_a_busy_port_gets_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_refused(DEMO, "--port", taken.getsockname()[1], saying="is in use")


def test_a_script_takes_its_transport_port_and_path_from_the_file_beside_it(tmp_path):
    shutil.copy(DEMO / "server.py", tmp_path)
    (tmp_path / "config.toml").write_text(
        '[server]\nname = "renamed"\ntransport = "sse"\nport = 0\npath = "/x"'
    )
    with Process(sys.executable, tmp_path / "server.py") as process, SsePeer(process.url) as peer:
        assert process.url.endswith("/x")
        assert peer.greeting["serverInfo"]["name"] == "renamed"
        assert text(peer.call("echo", text="hi")) == "echo: hi"


def test_a_config_file_names_its_app(script):
    script.rename(script.with_name("tools.py"))
    (script.parent / "my.toml").write_text('[server]\napp = "tools.py:server"')
    with serve_stdio(script.parent / "my.toml") as process:
        assert text(StdioPeer(process).call("word")) == "old"


@pytest.mark.parametrize("workers", ["1", "2"])
def test_sigterm_drains_running_calls(workers):
    with serve_http(SERVERS / "sample.py", "--workers", workers) as process:
        with HttpPeer(process.url, MODERN) as peer:
            listening = peer.listen()
            lasting = peer.start("tools/call", {**tool("pause"), "_meta": {"progressToken": 1}})
            peer.hear("notifications/progress")
            process.stop()
            assert listening.result(PATIENCE)["result"]["resultType"] == "complete"
            assert text(lasting.result(PATIENCE)["result"]) == "finished"
        assert process.wait() == 0
    assert process.log.count("lifespan ended") == int(workers)


@pytest.mark.parametrize(
    "launcher", [[sys.executable], [*FERRULE, "run"]], ids=["script", "command"]
)
def test_a_dead_worker_is_replaced_and_workers_end_with_their_supervisor(script, launcher):
    env = {"FERRULE_TRANSPORT": "http", "FERRULE_PORT": "0", "FERRULE_WORKERS": "2"}
    with Process(*launcher, script, env=env) as process:
        peer = HttpPeer(process.url)
        pid = int(text(peer.call("pid")))
        assert pid != process.pid
        psutil.Process(pid).kill()
        process.logged("with 2 worker", count=2)
        assert int(text(peer.call("pid"))) != pid
        process.popen.kill()
        process.wait()  # The workers hold the log open until they end.
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(process.url).port))


def test_reload_over_http_survives_a_broken_edit(script):
    with serve_http(script, "--reload") as process:
        url = process.url
        script.write_text("def broken(")
        process.logged("waiting for a file to change")
        script.write_text(SCRIPT.format(word="new"))
        process.logged("Serving on", count=2)
        assert text(post_modern(url, "tools/call", tool("word")).json["result"]) == "new"


def test_reload_over_stdio_keeps_the_handshake(script):
    with serve_stdio(script, "--reload") as process:
        peer = StdioPeer(process)
        peer.answer = lambda *_: {"action": "accept", "content": {"value": "asked"}}
        peer.listen("a://b")
        assert "stopped before" in peer.request("tools/call", tool("die"))["error"]["message"]
        peer.hear("notifications/tools/list_changed")
        script.write_text(SCRIPT.format(word="new"))
        peer.hear("notifications/tools/list_changed")
        assert [text(peer.call(name)) for name in ("word", "ask", "touch")] == ["new", "asked", ""]
        assert peer.hear("notifications/resources/updated") == {"uri": "a://b"}


def test_a_handshake_sent_to_a_broken_server_is_answered_once_it_is_mended(script):
    script.write_text("def broken(")
    with serve_stdio(script, "--reload") as process, ThreadPoolExecutor() as pool:
        connecting = pool.submit(StdioPeer, process)
        process.logged("waiting for a file to change")
        script.write_text(SCRIPT.format(word="new"))
        assert text(connecting.result().call("word")) == "new"


@pytest.mark.posix
def test_a_second_signal_ends_a_stuck_worker(script):
    with serve_http(script, "--reload") as process, HttpPeer(process.url, MODERN) as peer:
        peer.start("tools/call", tool("block"))
        process.logged("blocking")
        process.stop()
        process.popen.send_signal(signal.SIGINT)
        assert process.wait() == 0


@pytest.mark.parametrize(
    "launcher", [[sys.executable], [*FERRULE, "run"]], ids=["script", "command"]
)
def test_a_script_may_change_folder_and_set_up_its_own_logging(script, launcher):
    own = "import logging, os; os.chdir(os.path.dirname(__file__))\n"
    own += "logging.basicConfig(format='own %(message)s')"
    script.write_text(
        own + script.read_text().replace("server.run()", "logging.error('x'); server.run()")
    )
    (script.parent / "config.toml").write_text(
        '[server]\ntransport = "http"\nport = 0\nworkers = 2'
    )
    with Process(*launcher, f"{script.parent.name}/server.py", cwd=script.parent.parent) as process:
        assert text(HttpPeer(process.url).call("word")) == "old"
        process.logged("own x")
