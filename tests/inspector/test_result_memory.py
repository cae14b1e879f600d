"""A view that is gone must let go of its result at once, since the inspector seldom collects."""

import asyncio
import gc
import weakref
from types import SimpleNamespace

import pytest
from nicegui import Client, app, background_tasks, core, ui

from ferrule.client.targets import Command
from ferrule.inspector.run import Run
from ferrule.inspector.session import Session
from ferrule.inspector.views.result import result_view
from ferrule.inspector.views.widgets import follow


class Rows(list):
    """A list that a weak reference can watch."""


@pytest.fixture
async def page(monkeypatch):
    monkeypatch.setattr(core, "loop", asyncio.get_running_loop())
    monkeypatch.setattr(app.state, "access", SimpleNamespace(prefix="/secret"), raising=False)
    gc.disable()
    yield Client(ui.page("/"))
    gc.enable()


async def test_a_deleted_view_holds_no_result(page):
    session = Session(Command(["server"]))
    rows = Rows({"id": number} for number in range(200))
    run = Run(1, "tools/call", {}, status="ok", result={"structuredContent": {"rows": rows}})
    watched = weakref.ref(rows)
    before = set(background_tasks.running_tasks)
    with page, ui.element() as view:
        result_view(session, run)
        follow(session.changed, run.cancel)
    await asyncio.gather(*background_tasks.running_tasks - before)
    del rows, run
    assert watched() is not None

    view.delete()
    with page:
        follow(session.changed, print)
    await asyncio.get_running_loop().shutdown_default_executor()  # A thread may hold its job.
    assert watched() is None

    page.delete()
    assert session.changed.callbacks == []
