"""Ferrule looks into other people's modules, which another thread may be changing."""

import sys

import pytest

from support.processes import FERRULE, SERVERS, run

WARMING_UP = """
import threading
from ferrule import Server

server = Server("warm")

@server.tool
def predict(): ...

def warm_up():
    global model
    model = "loaded"

class Switch:  # The thread runs just when Ferrule asks whether this is a Server.
    @property
    def __class__(self):
        thread = threading.Thread(target=warm_up)
        thread.start()
        thread.join()
        return Switch

switch = Switch()
"""


@pytest.mark.parametrize(
    "module", ["opentelemetry.trace", "opentelemetry.metrics", "matplotlib.pyplot", "pandas"]
)
def test_a_call_works_while_another_thread_imports(module):
    done = run(sys.executable, SERVERS / "half_imported.py", module)
    assert (done.returncode, done.stdout) == (0, "image\n"), done.stderr


def test_a_server_starts_while_its_own_thread_adds_a_global(tmp_path):
    (tmp_path / "warm.py").write_text(WARMING_UP)
    done = run(*FERRULE, "list", tmp_path / "warm.py")
    assert (done.returncode, "predict" in done.stdout) == (0, True), done.stderr
