"""`ferrule inspect` as a command: what it prints, refuses, and leaves behind."""

import re
import shlex
import shutil
import signal
import socket
import sys

import psutil
import pytest
from playwright.sync_api import expect

from support.browser import InspectorProcess
from support.http import Reply
from support.processes import FERRULE, PATIENCE, SERVERS, run

LINK = r"http://127\.0\.0\.1:\d+/[\w-]{32}/"
# It says that it has started, and then neither answers nor ends with its input.
STUCK = """
import os, socket, sys, time
socket.create_connection(("127.0.0.1", int(sys.argv[1]))).sendall(b"%d" % os.getpid())
time.sleep(170)
"""


def refusal(*arguments, command=FERRULE, **options):
    done = run(*command, "inspect", *arguments, "--no-browser", **options)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (2, "", False), done.stderr
    return done.stderr


def test_without_its_extra_it_says_what_to_install():
    script = "import sys; sys.modules['nicegui'] = None; from ferrule.cli.main import main; main()"
    message = refusal(SERVERS / "sample.py", command=[sys.executable, "-c", script])
    assert message.endswith('pip install ".[inspect]"\n')


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["missing.py"], "neither an http(s) URL nor an existing file"),
        (["missing.JSONL"], "Give a trace file or an audit log"),
        ([SERVERS / "sample.py", "--revision", "2025-11-26"], "Unknown revision"),
    ],
)
def test_a_wrong_command_line_is_refused_before_a_page_opens(tmp_path, arguments, advice):
    assert advice in refusal(*arguments, cwd=tmp_path)


@pytest.mark.slow
def test_a_port_in_use_is_refused_before_the_server_starts(tmp_path):
    (tmp_path / "server.py").write_text("open('started', 'w')")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = refusal("server.py", "--port", port, cwd=tmp_path)
    assert re.search(rf"Cannot listen on port {port}: .* in use\. Choose another --port", message)
    assert not (tmp_path / "started").exists()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_even_a_server_that_is_stuck(number):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        target = shlex.join([sys.executable, "-c", STUCK, str(listener.getsockname()[1])])
        with InspectorProcess(target) as process, listener.accept()[0] as connection:
            server = psutil.Process(int(connection.recv(20)))
            process.popen.send_signal(number)
            assert process.wait() == 0
    assert not server.is_running()
    assert process.log == "Do not share this link. Press Ctrl-C to stop.\n"


@pytest.mark.slow
def test_with_no_target_it_opens_this_folders_server_and_leaves_nothing(inspect, tmp_path):
    shutil.copy(SERVERS / "explored.py", tmp_path / "server.py")
    places = dict.fromkeys(
        ["HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "TMPDIR"]
    )
    env = {name: str(tmp_path) for name in places} | {"PYTHONDONTWRITEBYTECODE": "1"}
    inspector = inspect(env=env)
    inspector.select("refund")
    process = inspector.process
    children = psutil.Process(process.popen.pid).children(recursive=True)
    assert children
    notice = inspector.page.get_by_text("The inspector does not answer.")
    expect(notice).to_be_hidden()

    process.popen.send_signal(signal.SIGINT)
    assert process.wait() == 0
    expect(notice).to_be_visible()
    expect(inspector.page.locator(".f-status")).to_be_hidden()
    assert psutil.wait_procs(children, PATIENCE)[1] == []
    assert re.fullmatch(LINK, process.link)
    assert process.popen.stdout.read() == b""
    assert process.log.startswith("Inspecting server.py.\n")
    assert [file.name for file in tmp_path.rglob("*")] == ["server.py"]


@pytest.mark.slow
def test_the_browser_gets_a_link_that_works_once(tmp_path):
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "opened $1" >&2\n')
    browser.chmod(0o755)
    with InspectorProcess(
        opens_browser=True, env={"BROWSER": str(browser)}, cwd=tmp_path
    ) as process:
        given = process.logged(r"opened (\S+)")[1]
        assert process.link.split("/")[3] not in given
        assert Reply("GET", given).headers["Location"] == process.link
        assert Reply("GET", given).status == 403
        assert "No server to inspect" in Reply("GET", process.link).body.decode()
