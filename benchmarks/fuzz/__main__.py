"""Coverage-guided fuzzing of Ferrule's own parsers. Exits with 1 if it finds anything."""

import argparse
import multiprocessing
import sys
import tempfile
from pathlib import Path

import atheris

from benchmarks.fuzz.engine import TARGETS, run

with atheris.instrument_imports(include=["ferrule"]):
    # Importing a module registers its targets.
    from benchmarks.fuzz import apis, clients, documents, guards, http, sql, stored, wire  # noqa: F401


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=float, default=20, help="for each target")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"unknown: {', '.join(unknown)}. Choose from {', '.join(TARGETS)}.")
    print("| Target | Inputs | Findings, with their arguments |\n|---|--:|---|", flush=True)
    failed = False
    for name in options.targets or TARGETS:
        with tempfile.TemporaryDirectory() as folder:
            job = name, options.seconds, folder
            child = multiprocessing.get_context("fork").Process(target=run, args=job)
            child.start()
            child.join()
            log = Path(folder, "log").read_text(errors="replace")
        if "ERROR" in log or child.exitcode not in (0, 1) or "Traceback" in log:
            print(f"| {name} | | hung or crashed |\n\n{log[-3000:]}", flush=True)
        failed |= child.exitcode != 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
