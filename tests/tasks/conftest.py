import contextlib

import pytest

from support.processes import SERVERS, serve_http


@pytest.fixture
def start(store_url, tmp_path):
    """Starts a worker on the test's store. Keywords go in [tasks]."""
    with contextlib.ExitStack() as stack:

        def start(*options, **settings):
            lines = [f"{name} = {value}" for name, value in ({"lease": 2} | settings).items()]
            file = tmp_path / "config.toml"
            file.write_text("\n".join(["[limits]", "drain_seconds = 0.5", "[tasks]", *lines]))
            argv = [SERVERS / "jobs.py", "--config", file, "--store", store_url, *options]
            process = stack.enter_context(serve_http(*argv))
            assert process.url
            assert process.pid  # It cannot be found after the process has ended.
            return process

        yield start


@pytest.fixture
def gate(tmp_path):
    return tmp_path / "gate"
