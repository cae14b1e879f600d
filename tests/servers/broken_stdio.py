"""A legacy stdio server with the fault that its first argument names."""

import json
import os
import signal
import subprocess
import sys
import threading

fault = sys.argv[1]
TOOL = {
    "name": "hello",
    "description": "Greet the caller briefly.",
    "inputSchema": {"type": "object"},
}

if fault == "crash":
    sys.exit("ModuleNotFoundError: No module named 'orders'")
if fault == "junk":
    print("Server started on stdio!", flush=True)
if fault == "stubborn":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if fault in ("stubborn", "launcher"):
    grandchild = subprocess.Popen(
        [sys.executable, "-c", "import threading; threading.Event().wait(100)"]
    )

greeted = ready = False
for line in sys.stdin:
    message = json.loads(line)
    method, reply = message.get("method"), {"error": {"code": -32601, "message": "Unknown."}}
    ready |= method == "notifications/initialized"
    if (
        "id" not in message
        or fault == "silent"
        or (fault, method) == ("deaf-to-discover", "server/discover")
    ):
        continue
    if (fault, method) in (("dies-on-discover", "server/discover"), ("dies-in-call", "tools/call")):
        print("out of memory", file=sys.stderr, flush=True)
        os._exit(7)
    if fault == "crashes-late":
        if method == "server/discover":
            sys.exit("Cannot reach the database.")
        continue
    if fault == "strict" and greeted and not ready:
        sys.exit("Expected notifications/initialized.")
    if fault in ("strict", "bound") and method == "server/discover" and not greeted:
        reply = {"result": {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}}
    elif method == "initialize":
        greeted = True
        info = {"name": "broken", "version": "1"}
        reply = {
            "result": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": info,
            }
        }
    elif fault == "insists" and not ready:
        reply = {
            "error": {
                "code": -32602,
                "message": "Received request before initialization was complete",
            }
        }
    elif method == "tools/list":
        reply = {"result": {"tools": [TOOL]}}
    elif method == "tools/call":
        text = f"{os.getpid()} {grandchild.pid}" if fault in ("stubborn", "launcher") else "hi"
        text += "\ud83d" * (fault == "cut-emoji")
        reply = {"result": {"content": [{"type": "text", "text": text}]}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)

if fault == "stubborn":
    threading.Event().wait(100)
