"""`server` gives large results. `reader` is a gateway whose middleware reads them."""

from ferrule import Server, ToolError

server, reader = Server("bulky"), Server("reader")


@server.tool
def rows(count: int) -> dict[str, list[dict[str, str]]]:
    return {"rows": [{"name": f'客户 "{number}" ]\u2028'} for number in range(count)]}


@server.tool
def refuse() -> None:
    raise ToolError("No stock. " * 10_000)


@reader.middleware
async def summarize(call, next):
    outcome = await next(call)
    if call.method == "tools/call":
        count = len(outcome.result["structuredContent"]["rows"])
        outcome.result["content"][0]["text"] += f" ({count} rows)"
    return outcome
