"""What the guard and metrics cost."""

import contextlib
import http.client
import secrets

from benchmarks import harness, load, serving

TOKEN = secrets.token_urlsafe(32)
GUARD = f"""
audit.path = "audit.jsonl"
auth.tokens.alice = {{ token = "{TOKEN}", roles = ["clerk"], tenant = "acme" }}
roles.clerk.tools = ["add", "shop_*"]
roles.clerk.arguments.add = {{ a = {{ min = 0, max = 100 }}, b = {{ one_of = [1, 2, 3] }} }}
"""


def config(text):
    file = harness.SCRATCH / f"{secrets.token_hex(4)}.toml"
    file.write_text(text)
    return file


@contextlib.contextmanager
def guarded(text, seconds):
    *argv, port = serving.commands("async", True)["Ferrule"]
    with harness.listening([*argv, "--config", config(text), port]) as (process, port):
        caller = load.Http(port, load.MODERN, {"Authorization": f"Bearer {TOKEN}"} if text else {})
        yield harness.meter(process.pid, caller, seconds)


@contextlib.contextmanager
def scraped(seconds):
    """A scrape falls within each turn, and must show that the calls were counted."""
    *argv, port = serving.commands("async", True)["Ferrule"]
    with harness.listening([*argv, "--config", config("[metrics]"), port]) as (process, port):
        caller, calls = load.Http(port, load.MODERN, {}), 0

        def call_and_scrape(seconds):
            nonlocal calls
            latencies = caller(seconds)
            calls += len(latencies)
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("GET", "/metrics")
                page = connection.getresponse().read().decode()
            counted = page.partition('ferrule_calls_total{outcome="ok",tool="add"}')[2].split()[0]
            if float(counted) < calls:
                raise RuntimeError(f"Only {counted} of {calls} calls were counted")
            return latencies

        yield harness.meter(process.pid, call_and_scrape, seconds)


def tables(options):
    rated = f'{GUARD}roles.clerk.rate = "100000000/minute"'
    for title, text in [("Token, policy and audit", GUARD), ("The same with a rate limit", rated)]:
        contenders = {
            "Guarded": guarded(text, options.seconds),
            "Open": guarded("", options.seconds),
        }
        yield title, contenders
    yield (
        "Metrics",
        {"With metrics": scraped(options.seconds), "Without": guarded("", options.seconds)},
    )
