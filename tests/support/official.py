"""The official SDKs' clients and the official conformance suite."""

import json
import re

from support.processes import PEERS, ROOT, node, node_script, python_peer, run

# Each client, and the revision that it reports. TypeScript 1.x reports none.
CLIENTS = {
    "mcp1 legacy": "2025-11-25",
    "mcp2 legacy": "2025-11-25",
    "mcp2 auto": "2026-07-28",
    "typescript v1": None,
    "typescript legacy": "2025-11-25",
    "typescript auto": "2026-07-28",
}


def call_with(client, calls, *target):
    return sessions_of(client, 1, calls, *target)[0]


def sessions_of(client, count, calls, *target):
    sdk, mode = client.split()
    if sdk == "typescript":
        argv = node_script(ROOT / "tests/peers/typescript_client.js")
    else:
        argv = [python_peer(sdk), ROOT / "tests/peers/python_client.py"]
    done = run(*argv, mode, json.dumps(calls), *target, timeout=100, env={"SESSIONS": str(count)})
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def conformance(*arguments, results):
    """Run the suite. Returns each scenario's failures and warnings, by name."""
    suite = PEERS / "node/node_modules/@modelcontextprotocol/conformance/dist/index.js"
    done = run(node(22), suite, *arguments, "--output-dir", results, timeout=600)
    found = {}
    for file in results.glob("**/checks.json"):
        name = re.sub(r"-\d{4}-\d\d-\d\dT.*", "", str(file.parent.relative_to(results)))
        checks = json.loads(file.read_text())
        found[name] = [one for one in checks if one["status"] in ("FAILURE", "WARNING")]
    assert done.returncode == 0, (done.stdout[-4000:], {k: v for k, v in found.items() if v})
    return found
