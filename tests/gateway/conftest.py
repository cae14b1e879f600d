import contextlib
import json

import pytest

from support.processes import configured, serve_http


@pytest.fixture
def gateway(tmp_path):
    """Starts a gateway. An upstream is a URL or an argv, alone or paired with more of its table."""
    with contextlib.ExitStack() as stack:

        def start(more="", env=None, **upstreams):
            for name, given in upstreams.items():
                target, table = given if isinstance(given, tuple) else (given, "")
                argv = [json.dumps(str(part)) for part in target]
                where = (
                    f"url = '{target}'"
                    if isinstance(target, str)
                    else f"command = {argv[0]}\nargs = [{', '.join(argv[1:])}]"
                )
                more += f"\n[upstreams.{name}]\n{where}\n{table}"
            return stack.enter_context(serve_http(configured(tmp_path, more), env=env))

        yield start
