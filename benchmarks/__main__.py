import argparse
import importlib
import os
import platform

from benchmarks import harness

SUITES = [
    "serving",
    "starting",
    "clients",
    "tasks",
    "files",
    "guarding",
    "gateway",
    "apis",
    "inspector",
]

parser = argparse.ArgumentParser(prog="python dev.py bench")
parser.add_argument(
    "suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}; default all"
)
parser.add_argument("--rounds", type=int, default=15, help="turns that each contender takes")
parser.add_argument("--seconds", type=float, default=0.5, help="measured in each turn")
parser.add_argument("--only", default="", help="run only the tables whose title holds this text")
parser.add_argument("--against", metavar="COMMIT", help="compare with this commit, not with peers")
options = parser.parse_args()

machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
print(f"Python {platform.python_version()}, {machine}")
for name in options.suites or SUITES:
    tables = importlib.import_module(f"benchmarks.{name}").tables
    chosen = tables(options)
    if options.against:
        chosen = harness.against(options.against, chosen, tables(options))
    for title, contenders in chosen:
        try:
            harness.compare(title, contenders, options)
        except harness.EarlierCommitError:
            print(f"\n### {title}\n\nNot measured: the server of {options.against} did not start.")
