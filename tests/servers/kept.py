"""A server whose answers depend on the file `state.json` in its working folder."""

import json
import uuid
from pathlib import Path

from ferrule import Context, Image, Server

server = Server("kept")


def state():
    return json.loads(Path("state.json").read_text("utf-8"))


@server.tool(read_only=True)
def report() -> dict:
    """What the file holds."""
    return state()


@server.tool(read_only=True)
def stamped() -> dict:
    """What the file holds, and a field that varies."""
    return {"request_id": uuid.uuid4().hex, **state()}


@server.tool(read_only=True)
def numbers(count: int, odd_one: int = -1) -> list[str]:
    """A result of any size."""
    return ["odd" if index == odd_one else f"row {index:020}" for index in range(count)]


@server.tool
def append(text: str) -> str:
    """Add a line to log.txt."""
    with open("log.txt", "a", encoding="utf-8") as log:
        print(text, file=log)
    return "added"


@server.tool(read_only=True)
def log_in(user: str, password: str) -> dict:
    """Repeats its secret, and gives another."""
    return {"text": f"{user} gave {len(password)}: {password}", "token": uuid.uuid4().hex}


@server.tool(read_only=True)
def greet(ctx: Context) -> str:
    """Asks for a name."""
    return f"你好, {ctx.elicit('Your name?')}"


@server.tool(read_only=True)
def summarize(ctx: Context) -> str:
    """Asks the client's model."""
    return f"The model said {ctx.sample('Say a word.')}"


@server.tool(read_only=True)
def folders(ctx: Context) -> str:
    """Asks for the client's roots."""
    return f"{len(ctx.roots())} roots"


@server.tool(read_only=True)
def picture() -> Image:
    """Large binary content."""
    return Image(b"\x89PNG\r\n\x1a\n" + json.dumps(state()).encode() * 1000)


@server.resource("notes://{name}")
def note(name: str) -> str | None:
    """One member of the file."""
    return state().get(name)


@server.prompt
def review(lines: str) -> str:
    """A prompt."""
    return f"Review {lines} lines."
