"""Apps for the inspector's tests. The argument is the page of the tool `show`."""

import sys

from ferrule import Server

server = Server("apps")
saved = []
WISHES = {"csp": {"connectDomains": ["https://api.example.com"]}, "permissions": {"camera": {}}}


@server.tool(ui=sys.argv[1], meta={"ui": WISHES})
def show(word: str = "hello") -> dict[str, str]:
    return {"word": word}


@server.tool(meta={"ui": {"visibility": ["app"]}})
def save(text: str) -> int:
    saved.append(text)
    return len(text)


@server.tool(meta={"ui": {"visibility": ["model"]}})
def last_saved() -> str:
    return f"Saved: {saved[-1]}"


@server.tool(meta={"ui": {"resourceUri": "ui://apps/plain"}})
def broken() -> str:
    return "Still a result"


@server.resource("ui://apps/plain")
def plain() -> str:
    return "Only text"


server.run()
