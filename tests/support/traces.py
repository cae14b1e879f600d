"""Trace records written by hand, and what a timeline makes of them."""

import json
from datetime import UTC, datetime, timedelta

_START = datetime(2026, 3, 1, 9, tzinfo=UTC)


def record(side, at=0, **fields):
    """A record, `at` milliseconds after the start."""
    time = (_START + timedelta(milliseconds=at)).isoformat(timespec="milliseconds")
    return {"time": time, "from": side, **fields}


def request(id, name="add", side="client", method="tools/call", **fields):
    params = {"name": name, "_meta": {"progressToken": id}}
    message = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
    return record(side, **fields, message=message)


def reply(id, text="done", side="server", is_error=False, **fields):
    result = {"content": [{"type": "text", "text": text}], "isError": is_error}
    return record(side, **fields, message={"jsonrpc": "2.0", "id": id, "result": result})


def notification(name, params, side="server", **fields):
    message = {"jsonrpc": "2.0", "method": f"notifications/{name}", "params": params}
    return record(side, **fields, message=message)


def lines(*records):
    return b"".join(json.dumps(one).encode() + b"\n" for one in records)


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def read_into(timeline, data):
    for line in data.splitlines():
        timeline.add_line(line)
    return timeline


def calls(timeline):
    """The row of each tool call."""
    return [row for row in timeline.rows if row.method == "tools/call"]


def reply_text(timeline, row):
    """The first text of the tool result that a row holds, or None."""
    for one in timeline.records(row):
        if "content" in one.get("message", {}).get("result", {}):
            return one["message"]["result"]["content"][0]["text"]
    return None
