"""Ferrule looks at libraries that it does not import. Another thread may be importing them."""

import sys

import pytest

from support.processes import SERVERS, run


@pytest.mark.parametrize(
    "module", ["opentelemetry.trace", "opentelemetry.metrics", "matplotlib.pyplot", "pandas"]
)
def test_a_call_works_while_another_thread_imports(module):
    done = run(sys.executable, SERVERS / "half_imported.py", module)
    assert (done.returncode, done.stdout) == (0, "image\n"), done.stderr
