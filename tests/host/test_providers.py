"""Each provider's own ways, as its documentation describes them, on a scripted endpoint."""

import pytest

from ferrule import Context, Host, ModelError, Server

from support.model import Model, calls, chunk, refuses, reports, says

CALL = calls(("shop_stock", {}))


@pytest.fixture
def shop():
    server = Server("shop")
    server.tool(lambda: 7, name="stock")

    @server.tool
    def ask(ctx: Context) -> str:
        return ctx.sample("Say hi", max_tokens=9, temperature=0.2)

    return server


def host(servers, model, **options):
    return Host(servers, base_url=model.url, **{"approve": lambda _: True} | options)


def replies_in(request):
    return [one for one in request["messages"] if one["role"] == "assistant"]


@pytest.mark.parametrize(
    ("first", "sent_back", "requests"), [("想", "想", 4), ("", "", 4), (None, "", 5)]
)
async def test_deepseek_gets_reasoning_content_in_every_reply(shop, first, sent_back, requests):
    script = [
        [chunk({"reasoning_content": first}), *CALL],
        CALL,
        [chunk({"reasoning_content": "So"}), *says("7")],
        says("Bye"),
    ]

    def deepseek(request):
        if any(one.get("reasoning_content") is None for one in replies_in(request)):
            return refuses(400, "The `reasoning_content` in the thinking mode must be passed back.")
        return script.pop(0)

    with Model(deepseek) as model:
        async with host({"shop": shop}, model) as chat:
            assert [await chat.ask("Stock?"), await chat.ask("Bye")] == ["7", "Bye"]
    assert [one["reasoning_content"] for one in replies_in(model.asked[-1])] == [
        sent_back,
        "",
        "So",
    ]
    assert len(model.asked) == requests


async def test_openrouter_gets_whole_blocks_in_order(shop):
    def block(kind, **fields):
        return {"type": f"reasoning.{kind}", "index": 0, **fields}

    pieces = [
        block("text", text="Let ", signature=None),
        block("text", text="me"),
        block("text", signature="s1"),
        block("text", text="Next"),
        block("summary", summary="a"),
        block("summary", summary="b"),
        block("encrypted", data="x", id="1"),
        block("encrypted", data="y", id="2"),
    ]
    thoughts = [chunk({"reasoning_details": [piece]}) for piece in pieces]
    with Model([*thoughts, *CALL], reports) as model:
        async with host({"shop": shop}, model) as chat:
            await chat.ask("Stock?")
    assert replies_in(model.asked[1])[0]["reasoning_details"] == [
        block("text", text="Let me", signature="s1"),
        block("text", text="Next"),
        block("summary", summary="ab"),
        *pieces[-2:],
    ]


@pytest.mark.parametrize("is_wanted", [True, False])
async def test_reasoning_goes_back_unless_it_is_refused(shop, is_wanted):
    def endpoint(request):
        if not is_wanted and "reasoning" in replies_in(request)[0]:
            return refuses(400, "'messages.1' : property 'reasoning' is unsupported")
        return reports(request)

    with Model([chunk({"reasoning": "a"}), chunk({"reasoning": "b"}), *CALL], endpoint) as model:
        async with host({"shop": shop}, model) as chat:
            assert await chat.ask("Stock?") == "7"
    (reply,) = replies_in(model.asked[-1])
    kept = {key: value for key, value in reply.items() if key.startswith("reasoning")}
    assert kept == ({"reasoning": "ab"} if is_wanted else {})


async def test_a_list_as_content(shop):
    def thinking(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    thoughts = [chunk({"content": [thinking(text)]}) for text in "ab"]
    answer = [*thoughts, chunk({"content": [{"type": "text", "text": "There are "}]}), *says("7")]
    with Model([*thoughts, *CALL], answer) as model:
        async with host({"shop": shop}, model) as chat:
            assert await chat.ask("Stock?") == "There are 7"
    assert replies_in(model.asked[1])[0]["content"] == [thinking("ab")]


async def test_arguments_as_an_object(shop):
    shop.tool(lambda item: item, name="echo")
    call = {"index": 0, "id": "a", "function": {"name": "shop_echo", "arguments": {"item": "茶"}}}
    with Model([chunk({"tool_calls": [call]}, "tool_calls")], reports) as model:
        async with host({"shop": shop}, model) as chat:
            assert await chat.ask("Go") == "茶"


async def test_a_reasoning_model_of_openai_answers_sampling(shop):
    def openai(request):
        if "tools" in request:
            is_first = request["messages"][-1]["role"] == "user"
            return calls(("shop_ask", {})) if is_first else reports(request)
        if "max_tokens" in request:
            return refuses(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
        if "temperature" in request:
            return refuses(400, "Unsupported value: 'temperature' does not support 0.2.")
        return says("hi")

    with Model(openai) as model:
        async with host({"shop": shop}, model) as chat:
            assert [await chat.ask("Go"), await chat.ask("Again")] == ["hi", "hi"]
    sampled = [one for one in model.asked if "tools" not in one]
    assert [one.get("max_completion_tokens") for one in sampled] == [None, 9, 9, 9]


async def test_a_name_that_starts_with_a_digit(shop):
    other = Server("other")
    other.tool(lambda: 8, name="stock")
    approved = []
    with Model(calls(("__12306_stock", {}), ("_12306_stock", {})), reports) as model:
        options = {"approve": lambda asked: approved.append(asked.name) or True}
        async with host({"12306": shop, "_12306": other}, model, **options) as chat:
            assert await chat.ask("Go") == "7 | 8"
    assert approved == ["12306_stock", "_12306_stock"]


GEMINI = b'[{"error": {"message": "At most 512 function declarations can be specified."}}]'


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ([*CALL[:1], chunk({}, "insufficient_system_resource")], "insufficient_system_resource"),
        ([chunk({"content": "Hal"}, "error")], "could not finish its reply"),
        (
            [chunk({}, "function_call_filter: MALFORMED_FUNCTION_CALL")],
            "could not finish its reply",
        ),
        ([chunk({"content": "Hal"}, "sensitive")], "content filter"),
        ([chunk({"content": "Hal"}, "model_length")], "--max-context"),
        (refuses(400, "Invalid 'tools': array too long. Expected 128."), "takes fewer tools"),
        (refuses(400, "'tools' : maximum number of items is 128"), "takes fewer tools"),
        ((400, {"Content-Type": "application/json"}, GEMINI), "takes fewer tools"),
        (refuses(400, "Invalid 'tools[0].function.name': string too long."), "Check its log"),
    ],
)
async def test_the_true_cause_is_named_after_one_request(shop, reply, words):
    with Model(reply) as model:
        async with host({"shop": shop}, model) as chat:
            with pytest.raises(ModelError, match=words):
                await chat.ask("Go")
    assert (chat.messages, len(model.asked)) == ([], 1)
