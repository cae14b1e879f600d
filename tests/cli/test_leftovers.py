"""What is left of another framework in a ported server, with the real FastMCP and SDKs."""

import json
import os
import sys
import sysconfig

import pytest

from ferrule.client.targets import Command
from ferrule.doctor import leftovers

from support.processes import FERRULE, ROOT, python_peer, run

pytestmark = pytest.mark.slow

MAIN = """\
from ferrule import Context, Server as FastMCP
from shop import helpers

mcp = FastMCP("shop", "Answers questions about orders.")

@mcp.tool(output_schema=None)
async def order(ctx: Context | None = None):
    await ctx.info("fine")
    await ctx.elicit("Sure?", bool)
    raise ValueError(ctx.session_id)

if __name__ == "__main__":
    mcp.run(port=1, stateless_http=True, log_level="debug")
    mcp.http_app()

@mcp.prompt
def greet():
    return [{"role": "assistant", "content": "Hello"}]
"""
HELPERS = """\
async def pool(ctx):
    from fastmcp.exceptions import ToolError
    raise ToolError(ctx.request_context.lifespan_context)

def command(ctx):
    from ferrule import Image
    return Image(path=ctx.obj)
"""
FOUND = [
    ("leftover", "server.py:4 passes instructions where Server expects the version."),
    ("leftover", "server.py:6 has output_schema=None."),
    ("leftover", "server.py:9 awaits ctx.elicit."),
    ("hidden-error", "server.py:10 raises ValueError, whose text no caller sees."),
    ("leftover", "server.py:10 uses ctx.session_id."),
    ("leftover", "server.py:13 passes log_level= to run."),
    ("leftover", "server.py:14 uses mcp.http_app."),
    ("leftover", "server.py:18 has a dict as a prompt's message."),
    ("leftover", f"shop{os.sep}helpers.py:3 uses ctx.request_context."),
    ("leftover", f"shop{os.sep}helpers.py:3 uses fastmcp.exceptions.ToolError."),
    ("leftover", f"shop{os.sep}helpers.py:7 passes path= to Image."),
]


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/helpers.py").write_text(HELPERS)
    (tmp_path / "server.py").write_text(MAIN, "utf-8-sig", newline="\r\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_doctor_fails_a_server_with_leftovers(project):
    done = run(*FERRULE, "doctor", ".", "--json", check=False)
    findings = {(one["code"], one["problem"]) for one in json.loads(done.stdout)["findings"]}
    assert done.returncode == 1
    assert findings >= set(FOUND)


@pytest.mark.parametrize("words", ["server.py", "-m server", "-m ferrule run server:mcp"])
def test_the_source_is_found_from_any_command(project, words):
    findings = leftovers.check(Command([sys.executable, *words.split()]))
    assert [(one.code, one.problem) for one in findings] == FOUND


@pytest.mark.skipif(os.name == "nt", reason="pip makes an .exe there")
def test_the_source_is_found_behind_an_installed_command(project):
    (project / "shop-mcp").write_text("#!/usr/bin/python\nimport sys\nfrom server import mcp\n")
    (project / "shop-mcp").chmod(0o755)
    assert len(leftovers.check(Command(["./shop-mcp"]))) == len(FOUND)


def test_another_frameworks_server_and_the_examples_have_none(project):
    (project / "server.py").write_text(MAIN.replace("ferrule", "fastmcp"))
    for script in ["server.py", *ROOT.glob("examples/*/server.py")]:
        assert leftovers.check(Command([sys.executable, str(script)])) == []


REGISTER = """
import asyncio, json, site, sys
site.addsitedir(sys.argv[1])
from typing import Annotated
from ferrule import Client, Server
from mcp.types import Annotations, Icon, ToolAnnotations
{imports}
server = Server("test", icons=[Icon(src="https://example.com/a.png", mimeType="image/png")])
for parameter in {parameters!r}:
    exec(f"def tool({{parameter}}): ...")
    try:
        server.tool(tool)
    except TypeError as error:
        print(str(error).rpartition(". ")[2])
server.tool(lambda: None, name="a", annotations=ToolAnnotations(readOnlyHint=True))
server.resource("a://b", annotations=Annotations(priority=0.5))(lambda: "")
async def main():
    async with Client(server) as client:
        print(json.dumps((await client.list_tools())[0]["annotations"]))
        print(json.dumps((await client.list_resources())[0]["annotations"]))
asyncio.run(main())
"""
CONTEXT, DEPENDS = "Use `from ferrule import Context`", "Use `from ferrule import Depends`"


@pytest.mark.parametrize(
    ("peer", "imports", "parameters"),
    [
        (
            "mcp1",
            "from mcp.server.fastmcp import Context",
            {"ctx: Context": CONTEXT, "ctx: Context[None, None] | None = None": CONTEXT},
        ),
        (
            "mcp2",
            "from mcp.server.mcpserver import Context, Resolve",
            {"ctx: Context[None]": CONTEXT, "user: Annotated[str, Resolve(str)]": DEPENDS},
        ),
        (
            "fastmcp",
            "from fastmcp import Context; from fastmcp.dependencies import CurrentHeaders, Depends",
            {
                "ctx: Context": CONTEXT,
                "user: str = Depends(str)": DEPENDS,
                "headers: dict = CurrentHeaders()": "Take `ctx: Context`",
            },
        ),
    ],
)
def test_the_peers_own_objects(peer, imports, parameters):
    code = REGISTER.format(imports=imports, parameters=list(parameters))
    output = run(python_peer(peer), "-c", code, sysconfig.get_path("purelib")).stdout
    *refusals, hints, annotations = output.splitlines()
    for refusal, fix in zip(refusals, parameters.values(), strict=True):
        assert refusal.startswith(fix)
    assert (hints, annotations) == ('{"readOnlyHint": true}', '{"priority": 0.5}')
