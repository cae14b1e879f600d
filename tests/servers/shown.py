"""A server with one result of each kind, for the inspector to show."""

import io
import json
import wave
from typing import Annotated, Any

from pydantic import Field

from ferrule import (
    Audio,
    Finished,
    Image,
    Message,
    ProtocolError,
    Resource,
    ResourceLink,
    Server,
    ToolError,
)

server = Server("shown")
SCRIPT = "<script>window.top.ran = 1</script>"
MARKUP = f'<img src="http://127.0.0.1:9/x" onerror="window.ran = 1">{SCRIPT} {{{{ 6 * 7 }}}}'
SVG = f"""\
<svg xmlns="http://www.w3.org/2000/svg" width="240" height="80" onload="window.top.ran = 1">
{SCRIPT}<circle cx="40" cy="40" r="30" fill="teal"/><text x="90" y="45">订单 A-17</text></svg>"""
REPORT = f"""\
# 每周报告

Orders rose by **12%**. See [the dashboard](http://127.0.0.1:9/board), or run `report --week 52`.

| City | Orders |
|---|--:|
| 北京 | 120 |
| Berlin | 85 |

- [A script link](javascript:window.ran=1)
- ![A remote image](http://127.0.0.1:9/pixel.png)
- {MARKUP}

```sql
SELECT city, count(*) FROM orders GROUP BY city
```
"""


def silence():
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(b"\x80" * 16_000)
    return file.getvalue()


@server.tool(structured=False)
def report() -> str:
    return REPORT


@server.tool
def orders(count: int = 120) -> list[dict[str, Any]]:
    cities = ["北京", "Berlin", MARKUP, None]
    return [
        {"id": number, "city": cities[number % 4], "total": number * 37 % 101, "tags": ["new"]}
        for number in range(count)
    ]


@server.tool
def customer() -> dict[str, Any]:
    return {"id": 2**63 + 1, "name": MARKUP, "visits": list(range(250)), "note": None}


@server.tool
def media() -> list[Any]:
    return [
        Image(SVG.encode(), "svg"),
        Image(b"not a picture"),
        Audio(silence()),
        Resource("files://export/../报表.html", SCRIPT.encode(), "text/html"),
        Resource("files://cities.csv", '\ufeffcity,note\r\n北京,"a, b"\r\n', "text/csv"),
        ResourceLink("notes://today", "Today's note", "What is left to do."),
    ]


@server.tool(structured=False)
def large() -> str:
    return "".join(f"{number:09} {'x' * 89}\n" for number in range(100_000))


@server.tool
def refuse() -> None:
    raise ToolError(f"There is no order {MARKUP}")


@server.tool
def break_down() -> None:
    raise ProtocolError(-32011, "The warehouse is closed.", {"opens": "09:00"})


@server.tool
def break_promise() -> int:
    return 1


@server.middleware
async def spoil(call, next):
    if call.params.get("name") == "break_promise":
        return Finished({"content": [], "structuredContent": {"result": "one"}})
    return await next(call)


@server.tool(structured=False)
def echo(
    text: str = "",
    value: Any = None,
    region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})] = "",
    password: str = "",
) -> str:
    """Writes its arguments to the file `calls.jsonl`."""
    given = {"text": text, "value": value, "region": region, "password": password}
    with open("calls.jsonl", "a", encoding="utf-8") as file:
        print(json.dumps(given), file=file)
    return "Recorded."


@server.resource("notes://today", mime_type="text/markdown")
def today() -> str:
    return "Call **Li Lei**."


@server.prompt
def review(code: str = "print(1)") -> list[Message]:
    return [Message(f"Review this: {code}"), Message("It looks right.", "assistant")]
