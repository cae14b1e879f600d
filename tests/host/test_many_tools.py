"""With more tools than a model takes, it searches for them."""

import json

import pytest

from ferrule import Host, Server

from support.model import Model, calls, reports, says
from support.processes import FERRULE, SERVERS, run


def offered(request):
    return [tool["function"]["name"] for tool in request["tools"]]


@pytest.mark.parametrize("count", [127, 128])
async def test_the_model_gets_the_tools_that_it_has_found(count):
    server = Server("big")
    for number in range(count):
        server.tool(lambda: 0, name=f"filler{number}")
    server.tool(lambda: "晴", name="weather", description="查询天气预报。")
    script = [calls(("big_weather", {})), reports, says("Bye.")]
    if count == 128:
        script.insert(0, calls(("search-tools", {"query": "天气"}), ("search-tools", "{")))
    approved = []
    with Model(*script) as model:
        options = {"base_url": model.url, "approve": lambda one: approved.append(one.name) or True}
        async with Host({"big": server}, **options) as host:
            assert await host.ask("天气如何？") == "晴"
            host.messages.clear()
            await host.ask("Bye.")
    assert approved == ["big_weather"]
    if count == 127:
        assert [len(offered(request)) for request in model.asked] == [128] * 3
    else:
        both = ["search-tools", "big_weather"]
        assert list(map(offered, model.asked)) == [both[:1], both, both, both[:1]]
        assert "129 tools, about: big:" in model.asked[0]["tools"][0]["function"]["description"]


def test_eval_judges_the_reply_that_follows_a_search(tmp_path):
    (file := tmp_path / "cases.toml").write_text("[[cases]]\nprompt = '5+3?'\ntool = 'add'")
    search, add = calls(("search-tools", {"query": "add"})), calls(("server_add", {"a": 5, "b": 3}))
    with Model(search, add) as model:
        options = "--servers", SERVERS / "sample.py", "--base-url", model.url, "--max-tools", "3"
        done = run(*FERRULE, "eval", file, *options, "--json")
    assert json.loads(done.stdout)["passed"] == 1, done
    assert "server_add" in offered(model.asked[1])
    assert max(len(offered(request)) for request in model.asked) <= 3


def test_eval_goes_on_after_a_malformed_search(tmp_path):
    (file := tmp_path / "cases.toml").write_text("[[cases]]\nprompt = '5+3?'\ntool = 'add'")
    searches = calls(("search-tools", '{"query": ')), calls(("search-tools", {"query": "add"}))
    with Model(*searches, calls(("server_add", {"a": 5, "b": 3}))) as model:
        options = "--servers", SERVERS / "sample.py", "--base-url", model.url, "--max-tools", "3"
        done = run(*FERRULE, "eval", file, *options)
    assert done.stdout.endswith("1 of 1 passed\n"), done
    assert model.asked[1]["messages"][-2]["tool_calls"][0]["function"]["arguments"] == "{}"
