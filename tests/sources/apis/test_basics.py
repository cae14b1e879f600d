import json
import shutil
import sys

import pytest

from ferrule import Client, SetupError, ToolError

from support.http import Reply
from support.official import call_with
from support.processes import FERRULE, ROOT, SERVERS, Process, run, serve_http

pytestmark = pytest.mark.slow

GET = "billing_cha_xun_fa_piao"


@pytest.fixture(scope="module")
def api():
    with Process(
        sys.executable,
        "-m",
        "uvicorn",
        "billing:app",
        "--port",
        "0",
        "--no-access-log",
        cwd=SERVERS,
    ) as process:
        yield process.url


@pytest.fixture
def config(api, tmp_path):
    (tmp_path / "billing.json").write_bytes(
        b"\xef\xbb\xbf" + Reply("GET", f"{api}/openapi.json").body
    )
    credentials = 'headers.Authorization = "Bearer ours"'
    return f'[apis.billing]\nspec = "billing.json"\nbase_url = "{api}"\n{credentials}\n'


async def test_only_get_unless_listed_and_annotations_follow_the_method(serve, config):
    async with serve(config) as client:
        (only,) = await client.list_tools()
        assert (only.name, only.annotations.read_only_hint) == (GET, True)
        assert list(only.input_schema.properties) == ["number", "tags", "x-trace"]
    async with serve(config + 'operations = ["createInvoice", "delete /invoices/*"]') as client:
        create, delete = sorted(await client.list_tools(), key=lambda tool: tool.name)
        assert (create.annotations.read_only_hint, delete.annotations.destructive_hint) == (
            False,
            True,
        )
        assert (
            await client.use(create.name, body=[{"amount": 2}, {"amount": 3, "note": "n"}]) == "5"
        )
    with pytest.raises(SetupError, match="Did you mean 'createInvoice'"):
        async with serve(config + 'operations = ["createInvoce"]'):
            pass


async def test_arguments_stay_in_their_place(serve, config):
    async with serve(config + 'query.key = "k"') as client:
        seen = json.loads(await client.use(GET, number="甲?a=1#@b", tags=["x&key=y", "z"]))
        assert (seen["number"], seen["tags"], seen["query"][-6:]) == (
            "甲?a=1#@b",
            ["x&key=y", "z"],
            "&key=k",
        )
        for number in ("..", ".", "", "../docs", "%2e%2e", "a\\b", "1%2Fx"):
            with pytest.raises(ToolError, match="one path segment"):
                await client.use(GET, number=number)
        with pytest.raises(ToolError, match="one line"):
            await client.use(GET, number="1", **{"x-trace": "a\r\nHost: b"})
        for number, words in ("missing", r"404.*No such invoice"), ("moved", "307"):
            with pytest.raises(ToolError, match=words):
                await client.use(GET, number=number)
        assert (await client.use(GET, number="huge")).endswith("paging parameters.]")


async def test_the_callers_headers_pass_only_if_configured(config, tmp_path):
    (tmp_path / "config.toml").write_text(config + 'forward_headers = ["X-Tenant"]')
    with serve_http(tmp_path) as process:
        async with Client(
            process.url, auth="theirs", headers={"X-Tenant": "acme", "X-Other": "1"}
        ) as client:
            seen = json.loads((await client.call_tool(GET, {"number": "1"})).text)["headers"]
    assert (seen["authorization"], seen["x-tenant"], "x-other" in seen) == (
        "Bearer ours",
        "acme",
        False,
    )


async def test_openapi_3_0_in_yaml_with_references_and_one_broken_operation(
    serve, tmp_path, caplog
):
    (tmp_path / "api.YAML").write_text(
        """
openapi: 3.0.3
paths:
  /a/{gone}: {get: {}}
  /订单:
    parameters: [{$ref: '#/components/parameters/size'}]
    put:
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Node'}}}}
components:
  parameters:
    size: {name: on, in: query, schema: {type: integer, minimum: 0, exclusiveMinimum: true}}
  schemas:
    Node:
      allOf: [{type: object, required: [id, country], properties: {id: {readOnly: true}}}]
      properties:
        country: {type: string, enum: [NO, 2026-01-02, 12:30, 010]}
        parent: {$ref: '#/components/schemas/Node'}
""",
        "utf-8",
    )
    async with serve(
        '[apis.a]\nspec = "api.YAML"\nbase_url = "http://127.0.0.1:1"\n'
        'operations = ["GET *", "PUT *"]'
    ) as client:
        (tool,) = await client.list_tools()
    fields = tool.input_schema.properties
    assert (tool.name, fields.on.exclusive_minimum, fields.body.required) == (
        "a_put_ding_dan",
        0,
        ["country"],
    )
    assert fields.body.properties.country.enum == ["NO", "2026-01-02", "12:30", "010"]
    assert "path parameter 'gone'" in caplog.text


@pytest.mark.parametrize("client", ["mcp1 legacy", "mcp2 auto", "typescript v1", "typescript auto"])
def test_an_official_client_uses_all_four_sources_of_the_example(client, api, tmp_path):
    folder = shutil.copytree(ROOT / "examples/sources", tmp_path / "example")
    file = folder / "config.toml"
    file.write_text(file.read_text().replace("http://127.0.0.1:9000", api))
    calls = {
        "订单在 7 天内": ["read_markdown", {"path": "refunds.md", "heading": "条件"}],
        '"lines":9': ["count_words", {"path": "refunds.md"}],
        "card declined": ["find_in_log", {"text": "ERROR"}],
        "韩梅梅": ["shop_query", {"sql": "SELECT customer FROM orders"}],
        "12.50": ["shop_orders_of", {"customer": "李雷"}],
        '"number":"7"': ["billing_get_invoice", {"number": 7}],
    }
    texts = call_with(client, list(calls.values()), *FERRULE, "run", folder)["texts"]
    assert [wanted for wanted, text in zip(calls, texts, strict=True) if wanted not in text] == []


def test_the_examples_of_an_api_and_of_a_command(tmp_path):
    folder = ROOT / "examples/apis"
    with Process(sys.executable, "-m", "uvicorn", "service:app", "--port", "0", cwd=folder) as api:
        config = (folder / "config.toml").read_text().replace("http://127.0.0.1:9000", api.url)
        (tmp_path / "config.toml").write_text(config)
        assert "on fire" in run(*FERRULE, "call", tmp_path, "crm_get_ticket", "id=1").stdout
        assert "crm_attach(" in run(*FERRULE, "list", tmp_path).stdout
    texts = 'texts=["nowhere", "ERROR"]'
    found = run(*FERRULE, "call", ROOT / "examples/commands", "find_any", texts)
    assert "card declined" in found.stdout


def test_the_doctor_has_nothing_to_say_about_the_example(tmp_path, api):
    folder = shutil.copytree(ROOT / "examples/sources", tmp_path / "sources")
    file = folder / "config.toml"
    file.write_text(file.read_text().replace("http://127.0.0.1:9000", api))
    assert "Faults: 0. Advice: 0." in run(*FERRULE, "doctor", folder).stdout


def test_python_tools_serve_beside_sources(tmp_path):
    assert (
        "[FILE] refunds.md"
        in run(
            *FERRULE, "call", f"{' '.join(FERRULE)} files {ROOT}/examples/sources/notes", "list_dir"
        ).stdout
    )
    shutil.copy(ROOT / "examples/demo/server.py", tmp_path)
    (tmp_path / "config.toml").write_text('[files]\nroot = "."')
    for target in (tmp_path, f"{sys.executable} {tmp_path}/server.py"):
        listed = run(*FERRULE, "list", target).stdout
        assert ("add(" in listed, "search(" in listed) == (True, True)
