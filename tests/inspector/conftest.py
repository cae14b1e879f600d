import asyncio
import contextlib

import pytest

from support.browser import Inspector, InspectorProcess, chromium


@pytest.fixture(scope="session")
def _chromium():
    with chromium() as browser:
        loop = asyncio.get_running_loop()
        yield browser, loop
        asyncio._set_running_loop(loop)


@pytest.fixture
def browser(_chromium):
    """The session's one Chromium. A test that uses it cannot be async."""
    browser, loop = _chromium
    # Playwright needs its event loop marked as running. Left so, it would break later async tests.
    asyncio._set_running_loop(loop)
    yield browser
    asyncio._set_running_loop(None)


@pytest.fixture
def inspect(browser, tmp_path):
    """Starts `ferrule inspect *arguments` in `tmp_path`, and returns an `Inspector` on its page.

    It waits for the session's `state`, unless that is None. The test fails on a script error, on a
    request to another host, and on a traceback in the inspector's log.
    """
    opened = []
    with contextlib.ExitStack() as stack:

        def start(*arguments, state="connected", env=None, cwd=tmp_path, **options):
            process = stack.enter_context(InspectorProcess(*arguments, env=env, cwd=cwd))
            inspector = Inspector(browser, process, **options)
            stack.callback(inspector.context.close)
            opened.append(inspector)
            if state:
                inspector.wait_for_state(state)
            return inspector

        yield start
    for inspector in opened:
        assert inspector.problems == []
        assert "Traceback" not in inspector.process.log, inspector.process.log
