"""Starting contenders, giving them turns, and printing the medians."""

import contextlib
import io
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from unittest import mock

import psutil

ROOT = Path(__file__).resolve().parents[1]
SERVERS = ROOT / "benchmarks/servers"
FERRULE = [sys.executable, "-m", "ferrule"]
PEER_PYTHON = ROOT / ".peers/bench/bin/python"

_scratch = tempfile.TemporaryDirectory(prefix="ferrule-bench-")
SCRATCH = Path(_scratch.name)
# Every Python starts from cached bytecode, as it does once installed.
ENV = {**os.environ, "PYTHONPYCACHEPREFIX": f"{SCRATCH}/pyc", "XDG_STATE_HOME": str(SCRATCH)}
ENV["XDG_CACHE_HOME"] = f"{SCRATCH}/cache"
ENV.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))  # Download a model only once.
ENV.pop("PYTHONDONTWRITEBYTECODE", None)


class StartError(RuntimeError):
    """A contender's server did not start."""


class EarlierCommitError(Exception):
    """The earlier commit's server did not start, as when a table needs a newer feature."""


class Contenders(dict):
    """A table's contenders, if they are too slow to take more than some turns."""

    def __init__(self, contenders, most_turns):
        super().__init__(contenders)
        self.most_turns = most_turns


def most_turns_of(contenders):
    return getattr(contenders, "most_turns", None)


def node_script(name):
    return ["node", shutil.copy(SERVERS / name, ROOT / ".peers/node")]


@contextlib.contextmanager
def started(argv, **pipes):
    with subprocess.Popen([str(part) for part in argv], env=ENV, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def listening(argv, compiles_first=True):
    """Start a server whose last argument is to be its port. Yields the process and the port."""
    if compiles_first:
        with _listening(argv):
            pass  # Compiling bytecode would count as memory in a first start.
    return _listening(argv)


@contextlib.contextmanager
def _listening(argv):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with started([*argv, port], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        deadline = time.monotonic() + 60
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            if process.poll() is not None or time.monotonic() > deadline:
                raise StartError(f"{argv} did not start")
            time.sleep(0.05)
        yield process, port


def meter(pid, load, seconds, warm_up=2):
    """Warm a server up, and return its turn. `load(seconds)` gives each call's latency."""
    server = psutil.Process(pid)
    load(warm_up)

    def turn():
        cpu, began = sum(server.cpu_times()[:2]), time.perf_counter()
        latencies = sorted(load(seconds))
        return {
            "calls/s": len(latencies) / (time.perf_counter() - began),
            "p99 ms": latencies[int(len(latencies) * 0.99)] * 1e3,
            "CPU µs/call": (sum(server.cpu_times()[:2]) - cpu) / len(latencies) * 1e6,
            "MiB": server.memory_info().rss / 2**20,
        }

    return turn


def against(commit, tables, same_tables):
    """Each table's first contender, beside the same one run from an earlier commit's source."""
    folder = SCRATCH / commit
    archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    for (title, ours), (_, theirs) in zip(tables, same_tables, strict=True):
        subject = next(iter(ours))
        pair = {"Now": ours[subject], commit: _from_source(folder / "src", theirs[subject])}
        yield title, Contenders(pair, most_turns_of(ours))


@contextlib.contextmanager
def _from_source(source, contender):
    def with_source(start_processes):
        # An earlier commit may not be able to open today's default store.
        with mock.patch.dict(ENV, PYTHONPATH=str(source), XDG_STATE_HOME=str(source.parent)):
            try:
                return start_processes()
            except StartError as error:
                raise EarlierCommitError from error

    with contextlib.ExitStack() as stack:
        turn = with_source(lambda: stack.enter_context(contender))
        yield lambda: with_source(turn)


def compare(title, contenders, options):
    """Each contender is a context manager that yields its turn. The first is the subject.

    They take many short turns, so that a busy moment on the machine harms all alike.
    """
    if options.only not in title:
        return
    count = min(options.rounds, most_turns_of(contenders) or options.rounds)
    with contextlib.ExitStack() as stack:
        turns = {name: stack.enter_context(one) for name, one in contenders.items()}
        rounds = [{name: turn() for name, turn in turns.items()} for _ in range(count)]
    runs = {name: [one[name] for one in rounds] for name in contenders}
    (subject, *_), columns = runs, list(runs[next(iter(runs))][0])
    print(f"\n### {title}\n\n| | {' | '.join(columns)} | {subject} ÷ this (quartiles) |")
    print("|---|" + "--:|" * (len(columns) + 1))
    for name, turns in runs.items():
        medians = [statistics.median(turn[column] for turn in turns) for column in columns]
        cells = [f"{value:,.0f}" if value >= 20 else f"{value:.1f}" for value in medians]
        ratios = [a[columns[0]] / b[columns[0]] for a, b in zip(runs[subject], turns, strict=True)]
        low, middle, high = statistics.quantiles(ratios, method="inclusive")
        ratio = f"{middle:.2f} ({low:.2f} to {high:.2f})"
        print(f"| {name} | {' | '.join(cells)} | {ratio * (name != subject)} |", flush=True)
