"""What a handler can do with its context, on every era and transport."""

import json

import pytest

from support.peers import LEGACY, MODERN, PREFIX, HttpPeer, accept, post_modern, text, tool


def test_a_form_a_url_a_sample_and_the_roots(peer):
    asked = []

    def answer(method, params):
        asked.append(params)
        if method == "roots/list":
            return {"roots": [{"uri": "file:///work"}]}
        if method == "sampling/createMessage":
            return {
                "role": "assistant",
                "model": "m",
                "content": {"type": "text", "text": "Pandas"},
            }
        return accept(city="成都", day="2026-01-02") if params["mode"] == "form" else accept()

    peer.answer = answer
    assert text(peer.call("plan")) == "Friday, 1, Pandas, ['file:///work']"
    form, page, sample, _ = asked
    assert form["requestedSchema"] == {
        "type": "object",
        "required": ["city", "day"],
        "properties": {
            "city": {"type": "string", "description": "Where to"},
            "day": {"type": "string", "format": "date"},
            "seats": {"type": "integer", "default": 1},
        },
    }
    assert ("elicitationId" in page) == (peer.revision != MODERN)
    assert sample == {
        "messages": [{"role": "user", "content": {"type": "text", "text": "What is in 成都?"}}],
        "systemPrompt": "Be a guide.",
        "maxTokens": 50,
    }


@pytest.mark.parametrize("action", ["decline", "cancel"])
def test_a_refusal_raises(peer, action, tmp_path):
    peer.answer = lambda *_: {"action": action}
    assert text(peer.call("plan")) == action
    assert peer.call("refund", ledger=str(tmp_path / "ledger"))["isError"]


def test_an_answer_that_does_not_fit_is_a_tool_error(peer):
    peer.answer = lambda *_: accept(city="x", day="soon")
    assert "does not fit its form: day" in text(peer.call("plan"))


def test_a_question_that_changes_names_the_cure(peer):
    asked = []
    peer.answer = lambda _, params: asked.append(params) or accept(value=True)
    assert "ctx.step" in text(peer.call("unsteady"))
    assert len(asked) == 1


def test_rounds_are_bounded(peer):
    peer.answer = lambda *_: accept(value=True)
    assert "limits.rounds" in peer.request("tools/call", tool("endless"))["error"]["message"]


def test_a_handler_that_swallows_the_unwinding_cannot_act_unasked(peer, tmp_path):
    peer.answer = lambda *_: accept(value=False)
    assert text(peer.call("careless", ledger=str(tmp_path / "ledger"))) == "False"
    assert (tmp_path / "ledger").read_text() == "False\n"


def test_a_task_group_asks_together_and_its_step_finishes_once(peer, tmp_path):
    peer.answer = lambda _, params: accept(value=params["message"].upper())
    result = peer.call("grouped", ledger=str(tmp_path / "ledger"))
    assert json.loads(text(result)) == ["stepped", "FIRST?", "SECOND?"]
    assert (tmp_path / "ledger").read_text() == "began\nended\n"


def test_a_loop_may_repeat_a_step_name(peer, tmp_path):
    peer.answer = lambda *_: accept(value=9)
    assert text(peer.call("looped", ledger=str(tmp_path / "ledger"))) == "[2,4,9]"
    assert (tmp_path / "ledger").read_text() == "1\n2\n"


def test_the_raw_outcome(peer):
    peer.answer = lambda *_: {"roots": []}
    assert text(peer.call("raw")) == '["kept",{"roots":[]}]'


def test_a_resource_can_ask(peer):
    peer.answer = lambda *_: accept(value="Because.")
    assert (
        peer.result("resources/read", {"uri": "notes://locked"})["contents"][0]["text"]
        == "Because."
    )


def test_progress_only_grows_and_logs_follow_the_level(peer):
    peer.result(
        "tools/call",
        {**tool("report"), "_meta": {"progressToken": "p", PREFIX + "logLevel": "info"}},
    )
    assert [peer.heard.get_nowait()["params"] for _ in range(peer.heard.qsize())] == [
        {"progressToken": "p", "progress": 1, "total": 2, "message": "working"},
        {"progressToken": "p", "progress": 2, "total": 2, "message": "working"},
        {"level": "warning", "logger": "db", "data": {"rows": 2}},
    ]


def test_lifespan_state_and_middleware(peer):
    assert peer.call("whoami")["structuredContent"] == {
        "caller": "nobody",
        "pid": peer.process.popen.pid,
    }
    assert peer.request("tools/call", tool("forbidden"))["error"] == {
        "code": 403,
        "message": "Not for you.",
    }


def test_middleware_sees_headers(url):
    reply = post_modern(url, "tools/call", tool("whoami"), {"x-user": "li"})
    assert reply.json["result"]["structuredContent"]["caller"] == "li"


def test_a_client_is_never_asked_what_it_cannot_answer(url):
    reply = post_modern(url, "tools/call", tool("plan"), capabilities={"elicitation": {"url": {}}})
    assert (reply.status, reply.json["error"]["code"]) == (400, -32021)
    assert reply.json["error"]["data"] == {"requiredCapabilities": {"elicitation": {"form": {}}}}
    with HttpPeer(url, LEGACY, {}) as peer:
        result = peer.call("plan")
    assert result["isError"]
    assert "capability elicitation" in text(result)


def test_request_state_is_secret_and_bound_to_its_request(url, tmp_path):
    params = tool("refund", ledger=str(tmp_path / "ledger"))
    first = post_modern(url, "tools/call", params).json["result"]
    state, (key,) = first["requestState"], first["inputRequests"]
    retry = {**params, "requestState": state, "inputResponses": {key: accept(value=True)}}

    def outcome(**changes):
        found = post_modern(url, "tools/call", retry | changes).json
        return (
            found["error"]["code"] if "error" in found else list(found["result"]["inputRequests"])
        )

    assert outcome() == ["question-2"]
    assert outcome(inputResponses={}) == [key]
    assert outcome(requestState=None) == [key], "an answer counted for a question never asked"
    assert outcome(arguments={"ledger": "other"}) == -32602
    assert outcome(name="careless") == -32602
    assert outcome(requestState=state[:-8] + state[-8:].swapcase()[::-1]) == -32602
    assert outcome(inputResponses={key: 1}) == -32602
