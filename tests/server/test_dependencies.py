"""Depends: what a handler is given, and when a real SQLite transaction commits."""

# ruff: noqa: B008
import asyncio
import contextlib
import contextvars
import dataclasses
import functools
import runpy
import sqlite3
import sys
import threading
import types
from pathlib import Path
from typing import Annotated, TypeVar

import pydantic
import pytest
from typing_extensions import TypeAliasType

from ferrule import (
    Caller,
    Client,
    Context,
    Depends,
    Finished,
    Limits,
    ProtocolError,
    Server,
    ToolError,
    ToolResult,
)
from ferrule.core.call import scope_of
from ferrule.tasks import storage


class Database:
    """A dependency as people write it, with `except Exception`."""

    def __init__(self, path):
        self.path = path
        self.endings = []
        self.ended = threading.Event()
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.executescript(
                "CREATE TABLE parents (id INTEGER PRIMARY KEY); CREATE TABLE notes (text TEXT,"
                " parent REFERENCES parents DEFERRABLE INITIALLY DEFERRED)"
            )

    def __call__(self):
        db = sqlite3.connect(self.path)  # It refuses to be used from another thread.
        db.execute("PRAGMA foreign_keys = ON")
        try:
            yield db
        except Exception:
            db.rollback()
            self.endings.append("rollback")  # Not raised again, which must hide nothing.
        else:
            db.commit()
            self.endings.append("commit")
        finally:
            db.close()
            self.ended.set()

    def notes(self):
        with contextlib.closing(sqlite3.connect(self.path)) as db:
            return [text for (text,) in db.execute("SELECT text FROM notes")]


def write(db, text="a", parent=None):
    db.execute("INSERT INTO notes VALUES (?, ?)", (text, parent))


async def happened(event):
    assert await asyncio.to_thread(event.wait, 20)


@pytest.fixture
def database(tmp_path):
    return Database(tmp_path / "notes.sqlite")


@pytest.fixture
def server():
    return Server("test")


async def test_the_guides_example(tmp_path, monkeypatch):
    folder = Path(__file__).parents[2] / "examples/ledger"
    module = types.SimpleNamespace(**runpy.run_path(str(folder / "server.py")))
    monkeypatch.setitem(sys.modules, "server", module)
    tests = runpy.run_path(str(folder / "test_server.py"))
    await tests["test_an_overdraft_is_rolled_back"](tmp_path)


async def test_every_kind_of_dependency_is_made_once_and_closed_last_first(server):
    events = []

    def plain():
        events.append("plain")
        return "p"

    async def outer(p: Annotated[str, Depends(plain)]):
        yield p + "o"
        events.append("outer closed")

    @contextlib.contextmanager
    def inner(o=Depends(outer), p=Depends(plain), suffix="i"):
        yield o + p + suffix
        events.append("inner closed")

    @contextlib.asynccontextmanager
    async def managed():
        yield "m"

    class Service:
        def __init__(self, ctx: Context, i=Depends(inner)):
            self.text = f"{ctx.caller.tenant}:{i}"

    @dataclasses.dataclass
    class Unhashable:
        async def __call__(self):
            return "u"

    @server.tool
    async def tool(
        service: Annotated[Service, Depends()],
        m: Annotated[str, Depends(managed)] | None,
        u=Depends(Unhashable()),
        again=Depends(plain, use_cache=False),
    ):
        return service.text + m + u + again

    async with Client(server, caller=Caller("alice", (), "acme")) as client:
        assert (await client.call_tool("tool")).text == "acme:popimup"
    assert events == ["plain", "plain", "inner closed", "outer closed"]


async def test_a_caller_neither_sees_nor_sets_a_dependency_or_a_partials_keyword(server):
    def user():
        return "alice"

    def search(query: str, api_key: str, who=Depends(user)):
        return f"{query} {api_key} {who}"

    def loose(api_key, who=Depends(user), **arguments):
        return f"{arguments['query']} {api_key} {who}"

    server.tool(functools.partial(search, api_key="k"))
    server.tool(functools.partial(loose, api_key="k"), input_schema={"type": "object"})
    server.prompt(functools.partial(search, api_key="k"))
    server.resource("find://{query}")(functools.partial(search, api_key="k"))
    async with Client(server) as client:
        assert list((await client.list_tools())[0]["inputSchema"]["properties"]) == ["query"]
        assert [one["name"] for one in (await client.list_prompts())[0]["arguments"]] == ["query"]
        assert (await client.read_resource("find://q")).text == "q k alice"
        assert (await client.get_prompt("search", {"query": "q"})).text == "q k alice"
        for hidden in ("who", "api_key"):
            with pytest.raises(ProtocolError, match="not a parameter"):
                await client.get_prompt("search", {"query": "q", hidden: "x"})
            for tool in ("search", "loose"):
                assert (await client.call_tool(tool, {"query": "q"})).text == "q k alice"
                with pytest.raises(ToolError, match="not a parameter"):
                    await client.call_tool(tool, {"query": "q", hidden: "x"})


async def test_a_partials_keyword_stays_an_argument_if_the_author_names_it(server):
    def page(ctx: Context, size="1", key="none"):
        return f"{size} {key} {ctx.caller.name}"

    fixed = functools.partial(page, size="5", key="k", ctx=None)
    server.tool(fixed, input_schema={"type": "object", "properties": {"size": {}}})
    server.prompt(fixed, complete={"size": ["5", "9"]})
    server.resource("page://{size}")(fixed)
    async with Client(server, caller=Caller("al")) as client:
        assert (await client.call_tool("page")).text == "5 k al"
        assert (await client.call_tool("page", {"size": "9"})).text == "9 k al"
        assert (await client.get_prompt("page", {"size": "9"})).text == "9 k al"
        assert (await client.read_resource("page://9")).text == "9 k al"
        with pytest.raises(ToolError, match="not a parameter"):
            await client.call_tool("page", {"key": "mine"})


User = Annotated[str, Depends(lambda: "alice")]
T = TypeVar("T")
Given = TypeAliasType("Given", Annotated[T, Depends(lambda: "alice")], type_params=(T,))


@dataclasses.dataclass
class Marked:
    user: User


class Defaulted(pydantic.BaseModel):
    user: str = Depends(lambda: "alice")


@pytest.mark.parametrize("kind", [Marked, Defaulted, list[User], Annotated["User", "Who"]])
def test_a_depends_inside_an_arguments_type_is_refused(server, kind):
    def tool(value: kind): ...

    with pytest.raises(TypeError, match="where a caller could set it"):
        server.tool(tool)


async def test_a_class_or_a_generic_alias_may_hold_a_depends(server):
    @server.tool
    def who(a: Annotated[Marked, Depends()], b: Annotated[Defaulted, Depends()], c: Given[str]):
        return f"{a.user} {b.user} {c}"

    async with Client(server) as client:
        assert (await client.call_tool("who")).text == "alice alice alice"


@pytest.mark.parametrize("how", ["cancelled", "taken over"])
async def test_a_task_that_another_worker_has_changed_rolls_back(server, database, how):
    def change(task):
        if how == "cancelled":
            task.end(None)
        else:
            task.lease = "another worker's"
        return True

    @server.tool(task=True)
    def save(ctx: Context, db=Depends(database)):
        write(db)
        # Straight in the store, as if the news had yet to reach this worker.
        lease = scope_of(ctx.call).journal_writer
        lease._store.with_tasks(
            lambda table: storage.amend(table, lease._id, change, lease._settings)
        ).result()

    async with Client(server) as client:
        calling = asyncio.create_task(client.call_tool("save", check=False))
        await happened(database.ended)
        calling.cancel()
        await asyncio.gather(calling, return_exceptions=True)
    assert (database.endings, database.notes()) == (["rollback"], [])


@pytest.mark.parametrize("task", [False, True])
@pytest.mark.parametrize(
    ("how", "text"),
    [
        ("tool error", "No."),
        ("crash", "Internal error"),
        ("error result", "Sorry."),
        ("bad result", "Internal error"),
        ("bad raw result", "Internal error"),
        ("exit", "Internal error"),
        ("bad commit", "Internal error"),
    ],
)
async def test_a_failure_commits_nothing_and_is_reported(server, database, how, text, task):
    @server.tool(task=task)
    def save(db=Depends(database)) -> int:
        write(db, parent=7 if how == "bad commit" else None)
        if how == "tool error":
            raise ToolError("No.")
        if how == "crash":
            raise KeyError("secret")
        if how == "exit":
            sys.exit(1)
        if how == "bad raw result":
            return Finished({"content": [], "structuredContent": {"result": "many"}})
        if how == "error result":
            return ToolResult("Sorry.", is_error=True)
        return "many" if how == "bad result" else 1

    async with Client(server) as client:
        with pytest.raises(ToolError, match=text):
            await client.call_tool("save")
    assert database.notes() == []
    assert database.endings == ([] if how == "bad commit" else ["rollback"])


async def test_a_missing_resource_commits_nothing(server, database):
    @server.resource("notes://a")
    def note(db=Depends(database)):
        write(db)

    async with Client(server) as client:
        with pytest.raises(ProtocolError, match="not found"):
            await client.read_resource("notes://a")
    assert database.endings == ["rollback"]


async def test_a_generator_may_replace_the_error_and_outer_ones_see_it(server, database):
    async def translated(db=Depends(database)):
        try:
            yield
        except KeyError as error:
            raise ToolError(f"There is no {error}.") from None

    @server.tool
    def find(_=Depends(translated)):
        raise KeyError("order")

    async with Client(server) as client:
        with pytest.raises(ToolError, match="There is no 'order'"):
            await client.call_tool("find")
    assert database.endings == ["rollback"]


@pytest.mark.parametrize("task", [False, True, "manual"])
@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
async def test_a_question_rolls_back_and_the_last_run_commits(server, database, revision, task):
    @server.tool(task=task)
    def save(ctx: Context, db=Depends(database)):
        write(db, "before")
        if task:
            ctx.detach()
        write(db, ctx.elicit("What?"))

    async with Client(server, revision=revision, on_elicit=lambda _: "answer") as client:
        await client.call_tool("save")
    assert database.notes() == ["before", "answer"]
    assert database.endings == ["rollback"] * (2 if task == "manual" else 1) + ["commit"]


@pytest.mark.parametrize("how", ["cancel", "timeout", "task"])
async def test_a_thread_that_outlives_its_call_rolls_back_when_it_returns(server, database, how):
    entered, cancelled, go = threading.Event(), threading.Event(), threading.Event()

    @server.tool(task=how == "task", timeout=0.3 if how == "timeout" else 60)
    def save(ctx: Context, db=Depends(database)):
        entered.set()
        while not ctx.cancelled:
            cancelled.wait(0.01)
        cancelled.set()
        go.wait(20)
        write(db)

    async with Client(server) as client:
        calling = asyncio.create_task(client.call_tool("save"))
        await happened(entered)
        if how == "timeout":
            with pytest.raises(ToolError, match="timed out"):
                await calling
        else:
            calling.cancel()
        await happened(cancelled)
        assert database.endings == []
        go.set()
        await happened(database.ended)
    assert (database.endings, database.notes()) == (["rollback"], [])


async def test_an_async_handler_that_swallows_its_cancellation_rolls_back(server, database):
    entered = asyncio.Event()

    @server.tool
    async def save(db=Depends(database)):
        entered.set()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Future()

    async with Client(server) as client:
        calling = asyncio.create_task(client.call_tool("save"))
        await entered.wait()
        calling.cancel()
        await happened(database.ended)
    assert database.endings == ["rollback"]


async def test_a_timeout_does_not_interrupt_a_commit(server):
    async def slow_commit():
        yield
        await asyncio.sleep(0.6)

    @server.tool(timeout=0.3)
    async def save(_=Depends(slow_commit)):
        return "saved"

    async with Client(server) as client:
        assert (await client.call_tool("save")).text == "saved"


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
async def test_a_cancellation_does_not_interrupt_a_commit(server, revision):
    committing, go, committed = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def slow_commit():
        yield
        committing.set()
        await go.wait()
        committed.set()

    server.tool(lambda _=Depends(slow_commit): "saved", name="save")
    server.tool(lambda: "here", name="other")
    async with Client(server, revision=revision) as client:
        calling = asyncio.create_task(client.call_tool("save"))
        await committing.wait()
        calling.cancel()
        await asyncio.wait([calling])
        await client.call_tool("other")  # By now the server has seen the cancellation.
        go.set()
        await asyncio.wait_for(committed.wait(), 20)
        assert (await client.call_tool("save")).text == "saved"


async def test_more_calls_than_threads_and_connections_all_end():
    server = Server("test", limits=Limits(threads=3))
    connections = threading.Semaphore(1)
    request = contextvars.ContextVar("request")

    async def tag():
        request.set("tagged")

    def connection(_=Depends(tag)):
        with connections:
            yield threading.current_thread()

    @server.tool
    def plain(thread=Depends(connection)) -> bool:
        return thread is threading.current_thread() and request.get() == "tagged"

    @server.tool
    async def on_loop(thread=Depends(connection)) -> bool:
        return thread is not threading.current_thread()

    async with Client(server) as client:
        results = await asyncio.gather(*map(client.call_tool, ["plain", "on_loop"] * 10))
    assert {result.text for result in results} == {"true"}


@pytest.mark.parametrize("how", ["argument", "method", "closure", "attribute"])
async def test_a_step_may_not_use_what_could_be_rolled_back(server, database, caplog, how):
    class Repository:
        def __init__(self, db=Depends(database)):
            self.db = db

        def add(self):
            write(self.db)

    @server.tool
    def save(ctx: Context, db=Depends(database), repository=Depends(Repository)):
        steps = {
            "argument": (write, db),
            "method": (db.commit,),
            "closure": (lambda: write(db),),
            "attribute": (repository.add,),
        }
        assert ctx.step("harmless", len, "abc") == 3
        ctx.step("write", *steps[how])

    async with Client(server) as client:
        with pytest.raises(ToolError):
            await client.call_tool("save")
    assert "The step 'write' uses what the dependency 'Database' yields" in caplog.text


async def test_an_override_may_wrap_the_original_and_be_removed(server):
    def name():
        return "real"

    async def wrapped(original=Depends(name)):
        return f"not {original}"

    @server.tool
    def who(value=Depends(name)):
        return value

    async with Client(server) as client:
        server.dependency_overrides = {name: wrapped}
        assert (await client.call_tool("who")).text == "not real"
        server.dependency_overrides = {}
        assert (await client.call_tool("who")).text == "real"


async def test_two_dependencies_with_one_override_get_a_value_each(server):
    def first(): ...
    def second(): ...

    server.tool(lambda a=Depends(first), b=Depends(second): a is b, name="same")
    server.dependency_overrides = {first: dict, second: dict}
    async with Client(server) as client:
        assert (await client.call_tool("same")).text == "false"


def test_mistakes_fail_at_registration(server):
    def paging(limit: int): ...

    with pytest.raises(TypeError, match="both a Depends and a variable"):
        server.resource("a://{user}")(lambda user=Depends(dict): None)
    with pytest.raises(
        TypeError, match=r"in the dependency 'paging', the parameter 'limit' gets no"
    ):
        server.tool(lambda page=Depends(paging): None, name="a")
    with pytest.raises(TypeError, match=r"needs Depends\(fn\)"):
        server.tool(lambda page=Depends: None, name="a")
    with pytest.raises(TypeError, match=r"not Depends\(fn\(\)\)"):
        Depends("value")
    schema = {"type": "object", "properties": {"db": {}}}
    with pytest.raises(TypeError, match="a caller cannot set 'db'"):
        server.tool(lambda db=Depends(dict), **rest: None, name="a", input_schema=schema)
    with pytest.raises(TypeError, match="cannot use Depends"):
        server.prompt(lambda a: a, name="a", complete={"a": lambda typed, db=Depends(dict): []})


async def test_a_completions_annotation_may_be_defined_after_its_prompt(server, monkeypatch):
    def suggest(typed: "Later"):  # noqa: F821
        return [typed + "!"]

    server.prompt(lambda a: a, name="a", complete={"a": suggest})
    monkeypatch.setitem(globals(), "Later", str)
    async with Client(server) as client:
        assert await client.complete("a", "a", "hi") == ["hi!"]


def test_only_a_server_in_this_process_takes_a_caller():
    with pytest.raises(ValueError, match="use auth="):
        Client("http://127.0.0.1:1/mcp", caller=Caller("alice"))
