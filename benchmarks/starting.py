"""The time from spawn to `tools/list`, and the rate of lists from a server with many tools."""

import contextlib
import functools
import json
import shutil
import time

from benchmarks import guarding, harness, load, samples
from benchmarks.harness import FERRULE, PEER_PYTHON, SCRATCH, SERVERS
from benchmarks.serving import PIPES

TOOLS, OPERATIONS = 1000, 1124
MOST_SPAWN_TURNS, MOST_LIST_TURNS = 9, 5
# A peer needs seconds to start with so many tools.
MOST_SLOW_TURNS = 3

SERVER = """
from {module} import TOOLS

from ferrule import Server

server = Server("bench")
for function in TOOLS:
    server.tool(function)
"""
ALLOWED_AREAS = samples.AREAS[:6]
ROLES = f"""
auth.tokens.alice = {{ token = "{guarding.TOKEN}", roles = ["clerk", "reader"] }}
roles.clerk.tools = {[f"{area}_*" for area in ALLOWED_AREAS]}
roles.reader.tools = ["*_get_*", "*_list_*"]
"""


def is_allowed(name):
    """What ROLES say."""
    area, verb, _ = name.split("_")
    return verb in ("get", "list") or area in ALLOWED_AREAS


@functools.cache
def prepare():
    (SCRATCH / "many_tools.py").write_text(samples.python_module(TOOLS))
    shutil.copy(SERVERS / "two_tools.py", SCRATCH)
    for module in ("many_tools", "two_tools"):
        (SCRATCH / f"serve_{module}.py").write_text(SERVER.format(module=module))
    (SCRATCH / "large_api.json").write_text(json.dumps(samples.api_description(OPERATIONS)))
    (SCRATCH / "allowed.json").write_text(json.dumps(allowed_names()))


def allowed_names():
    return list(filter(is_allowed, samples.tool_names(TOOLS)))


def commands(module):
    """Servers of a module's functions, on stdio."""
    peer = [PEER_PYTHON, SERVERS / "with_functions.py"]
    return {
        "Ferrule": [*FERRULE, "run", SCRATCH / f"serve_{module}.py"],
        "mcp": [*peer, "mcp", SCRATCH / f"{module}.py"],
        "FastMCP": [*peer, "fastmcp", SCRATCH / f"{module}.py"],
    }


def api_commands():
    url = "http://127.0.0.1:9"  # No tool is called.
    operations = [f"{method} *" for method in ("GET", "POST", "PATCH", "DELETE")]
    table = f"spec = 'large_api.json'\nbase_url = '{url}'\noperations = {operations}"
    config = guarding.config(f"[apis.large]\n{table}")
    peer = [PEER_PYTHON, SERVERS / "with_fastmcp_openapi.py", SCRATCH / "large_api.json", url]
    return {"Ferrule": [*FERRULE, "run", config], "FastMCP": peer}


@contextlib.contextmanager
def spawn(argv, count):
    def once():
        began = time.perf_counter()
        with harness.started(argv, **PIPES) as process:
            listed = load.Stdio(process, load.LEGACY).ask(load.message("tools/list", {}, id=1))
            elapsed = time.perf_counter() - began
        if len(listed["tools"]) != count:
            raise RuntimeError(f"{argv} listed {len(listed['tools'])} tools, not {count}")
        return {"ms": elapsed * 1e3}

    once()  # Fills the caches.
    yield once


@contextlib.contextmanager
def listing(argv, revision, count, seconds):
    with harness.listening(argv, compiles_first=False) as (process, port):
        lists = load.Lists(port, revision, {"Authorization": f"Bearer {guarding.TOKEN}"}, count)
        yield harness.meter(process.pid, lists, seconds, warm_up=0.5)


def list_commands(has_roles):
    found = commands("many_tools")
    if has_roles:
        del found["mcp"]  # It has no way to hide a tool from a caller.
        found["Ferrule"] += ["--config", guarding.config(ROLES)]
        found["FastMCP"] += ["--token", guarding.TOKEN, "--allowed", SCRATCH / "allowed.json"]
    found["Ferrule"] += ["--transport", "http"]
    return {name: [*argv, "--port"] for name, argv in found.items()}


def tables(options):
    prepare()
    typescript = {"TypeScript": [*harness.node_script("with_typescript.js"), "--two-tools"]}
    for title, found, count, most_turns in [
        ("Spawn to tools/list, two tools", commands("two_tools") | typescript, 2, MOST_SPAWN_TURNS),
        (f"Start with {TOOLS:,} Python tools", commands("many_tools"), TOOLS, MOST_SLOW_TURNS),
        (f"Start with {OPERATIONS:,} API operations", api_commands(), OPERATIONS, MOST_SLOW_TURNS),
    ]:
        contenders = {name: spawn(argv, count) for name, argv in found.items()}
        yield title, harness.Contenders(contenders, most_turns)
    for title, revision, has_roles in [
        ("modern", load.MODERN, False),
        ("legacy session", load.LEGACY, False),
        ("modern, with roles", load.MODERN, True),
        ("legacy session, with roles", load.LEGACY, True),
    ]:
        count = len(allowed_names()) if has_roles else TOOLS
        contenders = {
            name: listing(argv, revision, count, options.seconds / 2)
            for name, argv in list_commands(has_roles).items()
        }
        yield f"List {TOOLS:,} tools, {title}", harness.Contenders(contenders, MOST_LIST_TURNS)
