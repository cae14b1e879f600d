"""Real server processes."""

import contextlib
import functools
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).resolve().parents[2]
SERVERS = ROOT / "tests/servers"
DEMO = ROOT / "examples/demo"
PEERS = ROOT / ".peers"
FERRULE = [sys.executable, "-m", "ferrule"]
# The bound on every wait for an event. No test spends it unless it is failing.
PATIENCE = 30
IS_WINDOWS = sys.platform == "win32"
# Presses Ctrl-C in the console of the process whose pid it is given.
_CTRL_C = """
import ctypes, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
if kernel.AttachConsole(int(sys.argv[1])):
    kernel.SetConsoleCtrlHandler(None, True)
    kernel.GenerateConsoleCtrlEvent(0, 0)
"""


class Process:
    """A child whose stderr is collected, and can be waited on."""

    def __init__(self, *argv, env=None, **keywords):
        self.popen = subprocess.Popen(
            [str(part) for part in argv],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, **(env or {})},
            creationflags=subprocess.CREATE_NO_WINDOW if IS_WINDOWS else 0,  # A console of its own.
            **keywords,
        )
        self.log = ""
        self._ended = False
        self._changed = threading.Condition()
        self._collector = threading.Thread(target=self._collect, daemon=True)
        self._collector.start()

    def _collect(self):
        with self.popen.stderr as lines:
            for line in lines:
                with self._changed:
                    self.log += line.decode(errors="replace").replace(os.linesep, "\n")
                    self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def logged(self, pattern, count=1):
        """Wait until the log has matched `count` times, and return that match."""

        def matches():
            return list(re.finditer(pattern, self.log))

        with self._changed:
            self._changed.wait_for(lambda: len(matches()) >= count or self._ended, PATIENCE)
            assert len(matches()) >= count, f"{pattern!r} is not in:\n{self.log}"
            return matches()[count - 1]

    @property
    def url(self):
        return self.logged(r"on (http://\S+)")[1]

    @functools.cached_property
    def pid(self):
        """That of its Python. On Windows, a virtual environment starts a launcher first."""
        if not IS_WINDOWS or sys.prefix == sys.base_prefix:
            return self.popen.pid
        children = psutil.Process(self.popen.pid).children()
        return next(child.pid for child in children if "python" in child.cmdline()[0])

    def children(self, script):
        """Those that run this script. The watchdog's launcher is a child too, for a moment."""
        found = []
        for child in psutil.Process(self.pid).children():
            with contextlib.suppress(psutil.NoSuchProcess):
                if str(script) in child.cmdline():
                    found.append(child)
        return found

    def stop(self):
        """Ask it to end, with SIGTERM. Windows has only Ctrl-C for that."""
        if not IS_WINDOWS:
            self.popen.terminate()
        elif self.popen.poll() is None:
            run(sys._base_executable, "-S", "-c", _CTRL_C, self.popen.pid)

    def wait(self):
        status = self.popen.wait(PATIENCE)
        self._collector.join(PATIENCE)
        return status

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()
        with contextlib.suppress(OSError):
            self.popen.stdin.close()
        try:
            self.wait()
        finally:
            self.popen.kill()
            self.popen.stdout.close()


def serve_http(target, *options, **keywords):
    argv = [*FERRULE, "run", target, "--transport", "http", "--port", "0", *options]
    return Process(*argv, **keywords)


def serve_stdio(target, *options, **keywords):
    return Process(*FERRULE, "run", target, "--transport", "stdio", *options, **keywords)


def run(*argv, env=None, timeout=PATIENCE, input="", **keywords):
    return subprocess.run(
        [str(part) for part in argv],
        capture_output=True,
        encoding="utf-8",
        input=input,
        timeout=timeout,
        env={**os.environ, **(env or {})},
        **keywords,
    )


def home_variables(folder):
    """The environment variables that make a folder the user's home, with all settings in it."""
    names = ["HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"]
    names += ["USERPROFILE", "WIN_PD_OVERRIDE_APPDATA", "WIN_PD_OVERRIDE_LOCAL_APPDATA"]
    return dict.fromkeys(names, str(folder))


def move_home(monkeypatch, folder):
    """Give this test a home folder of its own."""
    for name, value in home_variables(folder).items():
        monkeypatch.setenv(name, value)


def is_private(path):
    """Whether only its owner may use a file. On Windows, that depends on its folder alone."""
    return IS_WINDOWS or not path.stat().st_mode & 0o077


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def python_peer(name):
    python = shutil.which("python", path=PEERS / name / ("Scripts" if os.name == "nt" else "bin"))
    return python or pytest.skip(f"{name} is not installed; run python dev.py test")


def node(at_least=20):
    """Node, once the npm peers are known to be installed for it."""
    found = program("node")
    if int(run(found, "-p", "parseInt(process.versions.node)").stdout) < at_least:
        pytest.skip(f"needs Node {at_least} or newer")
    if not (PEERS / "node/node_modules").is_dir():
        pytest.skip("the npm peers are not installed; run python dev.py test")
    return found


def node_script(path):
    """The command for a script that imports the npm peers, which Node seeks beside it."""
    found, script = node(), PEERS / "node" / path.name
    # Another test may be running the script just now, so it is replaced in one step.
    os.replace(shutil.copy(path, f"{script}.{os.getpid()}"), script)
    return [found, str(script)]


def configured(folder, text, app=None):
    """A config.toml with this text, which serves the script `app` of tests/servers."""
    file = folder / "config.toml"
    file.write_text(f"server.app = '{SERVERS / app}'\n{text}" if app else text, "utf-8")
    return file


def refusal(target, *options):
    """The one line with which a server refuses to start."""
    done = run(*FERRULE, "run", target, *options)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr
    return done.stderr.splitlines()[-1]
