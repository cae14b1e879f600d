"""While no worker can serve, requests are refused at once, and service comes back by itself."""

import os
import shutil
import signal

import psutil
import pytest

from support.peers import post_modern, tool
from support.processes import SERVERS, serve_http
from support.services import Redis

pytestmark = pytest.mark.slow


def call(url, size=0):
    return post_modern(url, "tools/call", tool("pid", padding="x" * size))


def assert_refused(reply):
    assert (reply.status, reply.json["error"]["code"]) == (503, -31000)
    assert "no running worker" in reply.error


def assert_served(reply):
    assert list(reply.messages())[-1]["result"]["structuredContent"]["result"] > 0


def kill_workers(process):
    workers = psutil.Process(process.popen.pid).children()
    assert workers
    for worker in workers:
        os.kill(worker.pid, signal.SIGKILL)
    process.logged("replacing it", count=len(workers))


@pytest.mark.parametrize("options", [["--workers", "2"], ["--reload"]], ids=["workers", "reload"])
def test_all_workers_die_while_redis_is_down(tmp_path, options):
    (tmp_path / "app").mkdir()
    script = shutil.copy(SERVERS / "shutdown.py", tmp_path / "app")
    redis = Redis(tmp_path).__enter__()
    with serve_http(script, "--store", redis.url, *options) as process:
        try:
            url = process.url
        finally:
            redis.__exit__()
        kill_workers(process)
        assert_refused(call(url))  # This one waits in the queue until the replacement has failed.
        assert_refused(call(url, 8_000_000))
        attempts = set()
        while len(attempts) < 3:
            attempts.update(one.pid for one in psutil.Process(process.popen.pid).children())
            assert_refused(call(url))
        with redis:
            process.logged("Serving on", count=2)
            assert_served(call(url))
    outage = process.log.rpartition("replacing it")[2].partition("Serving on")[0]
    assert outage.count("could not start") == outage.count("No worker is serving") == 1
    assert outage.count("Cannot use the store") == 1
    assert "hunter2" not in process.log


def test_reload_refuses_requests_while_no_version_can_serve(tmp_path):
    script = tmp_path / "server.py"
    script.write_text(source := (SERVERS / "shutdown.py").read_text())
    with serve_http(script, "--reload") as process:
        url = process.url
        script.write_text("def broken(")
        process.logged("The earlier code still serves")
        assert_served(call(url))
        (worker,) = psutil.Process(process.popen.pid).children()
        worker.kill()
        assert_refused(call(url))
        script.write_text(source)
        process.logged("Serving on", count=2)
        assert_served(call(url))


def test_requests_are_refused_while_a_replacement_hangs_at_start(tmp_path):
    script, hold = tmp_path / "server.py", tmp_path / "hold"
    wait = f"import os, time\nwhile os.path.exists({str(hold)!r}): time.sleep(0.01)\n"
    script.write_text(wait + (SERVERS / "shutdown.py").read_text())
    with serve_http(script, "--workers", "2") as process:
        url = process.url
        hold.touch()
        kill_workers(process)
        assert_refused(call(url))
        hold.unlink()
        process.logged("Serving on", count=2)
        assert_served(call(url))
