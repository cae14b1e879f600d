"""The files source on generated notes, beside npm's file server and ripgrep."""

import contextlib
import functools
import os
import random
import statistics
import subprocess
import time

import psutil

from benchmarks import harness, load
from benchmarks.serving import PIPES

PEER = (
    harness.ROOT / ".peers/node/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
)
WORDS = "order refund ledger invoice 订单 退款 客户 数据 the of and to".split()


@functools.cache
def notes(count):
    """Notes of about 4 KB in one folder, of which ten mention a rare word."""
    folder, chance = harness.SCRATCH / f"notes-{count}", random.Random(1)
    folder.mkdir()
    for number in range(count):
        lines = [" ".join(chance.choices(WORDS, k=12)) for _ in range(56)]
        rare = "Zeppelin" * (number % (count // 10) == 0)
        (folder / f"{number:05}.md").write_text(
            "\n".join([f"# Note {number}", *lines, rare]), "utf-8"
        )
    return folder


def ferrule(folder, output_bytes):
    config = harness.SCRATCH / "files.toml"
    config.write_text(f"[files]\noutput_bytes = {output_bytes}")
    return [*harness.FERRULE, "files", folder, "--config", config]


def text_of(peer, name, arguments):
    request = load.message("tools/call", {"name": name, "arguments": arguments}, id=1)
    return peer.ask(request)["content"][0]["text"]


def timed(work, lines, repeats):
    def turn():
        times = []
        for _ in range(repeats):
            began = time.perf_counter()
            if (found := len(work().splitlines())) != lines:
                raise RuntimeError(f"Expected {lines} lines, not {found}")
            times.append(time.perf_counter() - began)
        return {"µs": statistics.median(times) * 1e6}

    turn()
    return turn


@contextlib.contextmanager
def calling(argv, name, arguments, lines, repeats, before=lambda: None):
    with harness.started(argv, **PIPES) as process:
        peer = load.Stdio(process, load.LEGACY)
        yield timed(lambda: before() or text_of(peer, name, arguments), lines, repeats)


def ranged_read():
    folder = harness.SCRATCH / "large"
    folder.mkdir()
    with (folder / "large.md").open("wb") as file:
        for _ in range(1000):
            file.write((b"x" * 99 + b"\n") * 10_000)
    with harness.started(ferrule(folder, 48_000), **PIPES) as process:
        peer, began = load.Stdio(process, load.LEGACY), time.perf_counter()
        before = psutil.Process(process.pid).memory_info().rss
        span = {"path": "large.md", "start_line": 5_000_000, "end_line": 5_000_019}
        assert len(text_of(peer, "read_markdown", span).splitlines()) == 20
        seconds = time.perf_counter() - began
        with open(f"/proc/{process.pid}/status") as status:
            peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024
    os.remove(folder / "large.md")
    added = (peak - before) / 2**20
    print(
        f"\n20 lines from the middle of a 1 GB file take {seconds:.1f} s "
        f"and add {added:.1f} MiB at the peak."
    )


def tables(options):
    for count in (1000, 10_000):
        folder = notes(count)
        # The peer never cuts a listing, so Ferrule is made to give all of it too.
        ours, theirs = ferrule(folder, 10**7), ["node", PEER, folder]
        grep = ["rg", "--ignore-case", "--fixed-strings", "--line-number", "zeppelin", folder]
        by_title = {
            "Listing": {
                "Ferrule": calling(ours, "list_dir", {}, count, 10),
                "server-filesystem": calling(
                    theirs, "list_directory", {"path": str(folder)}, count, 10
                ),
            },
            "Listing just after a change": {
                "Ferrule": calling(ours, "list_dir", {}, count, 10, folder.touch),
                "server-filesystem": calling(
                    theirs, "list_directory", {"path": str(folder)}, count, 10, folder.touch
                ),
            },
            "Reading one": {
                "Ferrule": calling(ours, "read_markdown", {"path": "00000.md"}, 58, 200),
                "server-filesystem": calling(
                    theirs, "read_text_file", {"path": f"{folder}/00000.md"}, 58, 200
                ),
            },
            "Searching": {
                "Ferrule": calling(ours, "search", {"query": "zeppelin"}, 10, 3),
                "ripgrep": contextlib.nullcontext(
                    timed(lambda grep=grep: subprocess.check_output(grep), 10, 3)
                ),
            },
        }
        for title, contenders in by_title.items():
            yield f"{title}, {count:,} files", contenders
    if options.only in "Ranged read" and not options.against:
        ranged_read()
