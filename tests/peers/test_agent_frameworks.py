"""openai-agents, pydantic-ai and langchain-mcp-adapters, as clients of a Ferrule server."""

import contextlib
import json

import jsonschema
import pytest

from support.model import Model, calls, says
from support.processes import ROOT, SERVERS, python_peer, run, serve_http

pytestmark = pytest.mark.slow

NO_TRACING = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
}
ARGUMENTS = {"line": {"sku": "茶", "count": 2}, "status": None}
ORDER = {"summary": "2 x 茶, status None", "at": "2026-01-02T03:04:05"}


def test_each_calls_tools_and_passes_on_results_and_errors(tmp_path):
    (config := tmp_path / "config.toml").write_text('server.schemas = "pydantic"')
    python, server = python_peer("agents"), SERVERS / "for_agents.py"
    script = [calls(("order", ARGUMENTS), ("refund", {})), says("Done.")]
    with contextlib.ExitStack() as stack:
        plain = stack.enter_context(serve_http(server))
        usual = stack.enter_context(serve_http(server, "--config", config))
        names = ("openai-agents", "openai-agents, strict", "pydantic-ai")
        models = {name: stack.enter_context(Model(*script)) for name in names}
        urls = [one.url for one in (plain, usual, *models.values())]
        peer = ROOT / "tests/peers/agent_frameworks.py"
        done = run(python, peer, *urls, env=NO_TRACING, timeout=170)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["refused"] == []

    for name, model in models.items():
        assert found[name] == "Done."
        messages = model.asked[-1]["messages"]
        order, refund = (str(one["content"]) for one in messages if one["role"] == "tool")
        assert all(value in order for value in ORDER.values()), name
        assert "Too late for a refund." in refund, name

    # In strict mode every parameter is required, so a model omits one by sending null.
    strict = models["openai-agents, strict"].asked[0]["tools"][1]["function"]
    assert (strict["strict"], strict["parameters"]["required"]) == (True, ["amount"])
    jsonschema.validate({"amount": None}, strict["parameters"])

    assert json.loads(found["langchain"]["order"]["text"]) == ORDER
    assert found["langchain"]["refund"] == {"text": "Too late for a refund.", "status": "error"}
