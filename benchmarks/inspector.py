"""The inspector in Chromium, with 2,000 tools, 10 MB results and a trace of 100,000 messages."""

import contextlib
import functools
import itertools
import json
import shlex
import sys
import time
from datetime import UTC, datetime, timedelta

from benchmarks import harness
from benchmarks.browser import inspecting

LISTED = "$('[role=option][data-kind=tool]')"
LAST_PAGE = "$('.result [aria-label=\"Last page\"]').click()"
# For each tool: the element that shows its result, a person's next step, and that step's sign.
RESULTS = {
    "text": (".result-markdown h2", LAST_PAGE, "$('.result-pager input').value !== '1'"),
    "rows": (
        ".result-table td",
        "$('.result-table th:nth-child(4) button').click()",
        "$('.result-table th[aria-sort]')",
    ),
    "deep": (
        ".result .json-row",
        "(window.row = $('.result [aria-expanded=false]')).click()",
        "row.ariaExpanded === 'true'",
    ),
    "blob": (
        ".result-file",
        "window.saved = null; fetch($('.result-file').href).then((file) => file.blob())"
        ".then((file) => (window.saved = file.size))",
        "saved === 7500000",
    ),
}


def server(tools):
    return shlex.join([sys.executable, str(harness.SERVERS / "with_large_results.py"), str(tools)])


@functools.cache
def trace(messages):
    """A trace file of calls and their replies. One reply in 1,000 has a rare word."""
    path, start = harness.SCRATCH / f"trace-{messages}.jsonl", datetime(2026, 1, 1, tzinfo=UTC)
    with path.open("w", encoding="utf-8") as file:
        for id in range(messages // 2):
            params = {"name": f"find_{id % 2000:04}", "arguments": {"order": f"A-{id}"}}
            text = "The order has been shipped. 订单已发货。" * 8 + "Zeppelin" * (id % 1000 == 0)
            request = {"method": "tools/call", "params": params}
            reply = {"result": {"content": [{"type": "text", "text": text}]}}
            for delay, side, body in ((0, "client", request), (7, "server", reply)):
                when = start + timedelta(milliseconds=id * 20 + delay)
                message = {"jsonrpc": "2.0", "id": id, **body}
                record = {"time": when.isoformat(), "from": side, "message": message}
                print(json.dumps(record, ensure_ascii=False), file=file)
    return path


def has_rows(count):
    return f"$('.traffic-row[data-kind]') && $('.traffic-count').textContent === 'Rows: {count}'"


def choose(inspector, name):
    """Search for a tool, and select it."""
    search = inspector.step(
        f"type($('.f-search input'), '{name}')", f"$('[role=option]')?.dataset.name === '{name}'"
    )
    select = inspector.step(
        "$('[role=option]').click()",
        f"$('.f-item h2')?.textContent === '{name}' && $('[data-action=run]')",
    )
    return {"search ms": search, "select ms": select}


def explore(inspector, tools):
    """Like `call` and `watch`, this prepares the page and returns the steps of a turn."""
    inspector.step("", LISTED)
    numbers = itertools.cycle(range(tools - 5, 0, -1))

    def steps():
        opened = inspector.reload(LISTED)
        return {"open page ms": opened} | choose(inspector, f"find_{next(numbers):04}")

    return steps


def call(inspector, tool):
    shown, action, condition = RESULTS[tool]
    inspector.step("", LISTED)
    choose(inspector, tool)

    def steps():
        show = inspector.step(
            "window.before = $('.result')?.id; $('[data-action=run]').click()",
            f"$('.result')?.id !== before && $('{shown}')",
        )
        return {"run and show ms": show, "next step ms": inspector.step(action, condition)}

    return steps


def watch(inspector, messages):
    rows = messages // 2
    everything = has_rows(f"{rows:,}")
    inspector.step("", everything)
    places = itertools.cycle(range(rows // 2, 50, -rows // 50))

    def steps():
        opened = inspector.reload(everything)
        place = next(places)
        row = f"$('.traffic-row[aria-rowindex=\"{place + 5}\"]')"
        height = "$('.traffic-row[data-kind]').offsetHeight"
        scroll = inspector.step(f"$('.traffic-table').scrollTop = {place} * {height}", row)
        select = inspector.step(f"{row}.click()", "$('[data-side=reply] .json-row')")
        found = has_rows(f"{rows // 1000} of {rows:,}")
        search = inspector.step("type($('.traffic [type=search]'), 'zeppelin')", found)
        return {
            "open page ms": opened,
            "scroll ms": scroll,
            "select ms": select,
            "filter ms": search,
        }

    return steps


@contextlib.contextmanager
def using(target, prepare, *arguments):
    with inspecting(target) as inspector:
        steps = prepare(inspector, *arguments)
        inspector.settle()
        yield functools.partial(inspector.measure, steps)


@contextlib.contextmanager
def starting(target, first, whole):
    """Each turn starts the command anew."""

    def turn():
        figures = {}
        with inspecting(target) as inspector:
            for name, condition in (("first rows ms", first), ("all rows ms", whole)):
                inspector.step("", condition)
                figures[name] = (time.perf_counter() - inspector.began) * 1e3
            return figures | inspector.memory()

    turn()  # It compiles the bytecode.
    yield turn


@contextlib.contextmanager
def repeating(repeats, target, prepare, *arguments):
    """Memory after more and more repeats. It is measured once, since a median would hide growth."""
    counts, held = [repeats, 2 * repeats, 4 * repeats], {}
    with inspecting(target) as inspector:
        steps = prepare(inspector, *arguments)
        for count in range(1, counts[-1] + 1):
            steps()
            if count in counts:
                inspector.settle()
                held[count] = inspector.memory()
    names = ("inspector MiB", "page heap MiB")
    yield lambda: {f"{name} after {count}": held[count][name] for name in names for count in counts}


def tables(options):
    many_tools, long_trace = server(2000), trace(100_000)
    any_row = "$('.traffic-row[data-kind]')"
    tools = {f"{count:,} tools": (server(count), explore, count) for count in (2000, 20)}
    results = {f"10 MB of {tool}": (server(4), call, tool) for tool in RESULTS}
    traces = {f"{count:,} messages": (trace(count), watch, count) for count in (100_000, 2000)}
    starts = {
        "2,000 tools": starting(many_tools, LISTED, LISTED),
        "20 tools": starting(server(20), LISTED, LISTED),
        "100,000 messages": starting(long_trace, any_row, has_rows("50,000")),
    }
    yield "Inspector, from the command to the page", starts
    for title, cases in (("tools", tools), ("results", results), ("a trace", traces)):
        yield f"Inspector, {title}", {name: using(*case) for name, case in cases.items()}
    largest = {"2,000 tools": tools["2,000 tools"], **results}
    largest["100,000 messages"] = traces["100,000 messages"]
    repeats = {name: repeating(options.rounds, *case) for name, case in largest.items()}
    yield "Inspector, memory after repeats", repeats
