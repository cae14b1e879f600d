import concurrent.futures
import sys
import threading

import pytest

from support.peers import LEGACY, MODERN, HttpPeer, accept, text, tool
from support.processes import FERRULE, ROOT, SERVERS, Process, python_peer

pytestmark = pytest.mark.slow

OLD = [sys.executable, SERVERS / "old.py"]
USERS = "auth.tokens = { ann.token = 'ann', bo.token = 'bo' }"
PROGRESS = {"_meta": {"progressToken": "mine"}}


def echoing(url, revision, name, **options):
    """A peer that records its questions, and answers each with its own name."""
    peer = HttpPeer(url, revision, **options)
    peer.asked = []
    peer.answer = lambda _, params: peer.asked.append(params["message"]) or accept(value=name)
    return peer


def held(peer, words):
    """The parameters with which a modern caller would answer the question of a call."""
    call = tool("old_ask", text=words)
    result = peer.start("tools/call", call).result(30)["result"]
    if "inputRequests" not in result:
        return result
    answers = dict.fromkeys(result["inputRequests"], accept(value="answered"))
    return call | {"requestState": result["requestState"], "inputResponses": answers}


@pytest.mark.parametrize("upstream", [MODERN, LEGACY])
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_questions_cross_eras_both_ways_and_a_step_runs_once(
    gateway, url, tmp_path, upstream, transport
):
    target = url if transport == "http" else [*FERRULE, "run", SERVERS / "sample.py"]
    process = gateway(up=(target, f"revision = '{upstream}'"))
    for revision in (MODERN, LEGACY):
        peer, ledger = HttpPeer(process.url, revision), tmp_path / revision
        peer.answer = lambda _, params: accept(value="Refund" in params["message"] or "card")
        assert text(peer.call("up_refund", ledger=str(ledger))) == "25.00 by card"
        assert len(ledger.read_text().splitlines()) == 2


def test_the_official_legacy_server_asks_a_modern_caller(gateway):
    argv = [python_peer("mcp1"), ROOT / "tests/peers/python_server.py"]
    with Process(*argv, "streamable-http") as remote:
        peer = HttpPeer(gateway(a=argv, b=f"{remote.url}/mcp").url, MODERN)
        peer.answer = lambda *_: accept(name="Li")
        assert [text(peer.call(f"{name}_greet")) for name in "ab"] == ["Hello, Li"] * 2


@pytest.mark.parametrize("auth", [USERS, ""], ids=["named", "anonymous"])
def test_questions_at_the_same_moment_each_reach_their_own_user(gateway, auth):
    process, together = gateway(auth, old=OLD), threading.Barrier(2)

    def converse(name, revision):
        peer = echoing(process.url, revision, name, token=name)
        recording = peer.answer
        peer.answer = lambda *question: together.wait(30) * 0 or recording(*question)
        texts = [text(peer.call("old_ask", text=f"for {name}", times=2)) for _ in range(3)]
        assert (texts, peer.asked) == ([f"{name} {name}"] * 3, [f"for {name}"] * 6)

    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(converse, ["ann", "bo"], [MODERN, LEGACY]))


def test_a_cancelled_calls_late_question_reaches_nobody_else(gateway):
    url = gateway(USERS, old=OLD).url
    ann, bo = (echoing(url, MODERN, name, token=name) for name in ("ann", "bo"))
    started = ann.start("tools/call", tool("old_ask_later", text="ann's secret") | PROGRESS)
    ann.hear("notifications/progress")
    ann.cancel(started)
    bo.call("old_go", text="for bo")
    assert text(bo.call("old_ask", text="for bo")) == "bo"
    assert set(bo.asked) == {"for bo"}


def test_the_answer_may_reach_another_worker_but_only_once_and_from_its_user(gateway):
    one, two = (gateway(USERS, old=OLD).url for _ in range(2))
    peer = echoing([one, two], MODERN, "ann", token="ann")
    assert (
        text(peer.result("tools/call", tool("old_ask", text="?", times=3) | PROGRESS))
        == "ann ann ann"
    )
    assert peer.hear("notifications/progress") == {"progressToken": "mine", "progress": 1}

    retry = held(peer, "?")
    assert "another request or caller" in str(
        HttpPeer(two, MODERN, token="bo").request("tools/call", retry)
    )
    assert text(peer.result("tools/call", retry)) == "answered"
    assert "no longer waiting" in text(peer.result("tools/call", retry))


def test_held_calls_are_bounded_in_number_and_time(gateway):
    peer = HttpPeer(gateway(USERS, old=(OLD, "held_calls = 1")).url, MODERN, token="ann")
    assert "requestState" in held(peer, "first")
    other = HttpPeer(peer._urls.__next__(), MODERN, token="bo")
    assert "Too many calls" in text(held(other, "second"))

    url = gateway(USERS, old=(OLD, "connections = 1\nhold_seconds = 0.5")).url
    ann = HttpPeer(url, MODERN, token="ann")
    retry = held(ann, "never answered")
    assert text(echoing(url, LEGACY, "bo", token="bo").call("old_ask", text="?")) == "bo"
    assert "no longer waiting" in text(ann.result("tools/call", retry))


def test_a_caller_who_cannot_be_asked_gets_the_upstreams_own_account(gateway):
    peer = HttpPeer(gateway(old=OLD).url, MODERN, capabilities={})
    assert "cannot answer elicitation/create" in text(peer.call("old_ask", text="?"))


@pytest.mark.parametrize(("capabilities", "most"), [({}, 1), ({"elicitation": {}}, 3)])
def test_a_hundred_calls_with_some_dropped_make_a_bounded_number_of_children(
    gateway, capabilities, most
):
    process, counts = gateway(old=(OLD, "connections = 3")), []
    echoing(process.url, MODERN, "").call("old_ask", text="Now it is known to ask.")

    def call(number):
        with HttpPeer(process.url, MODERN, capabilities) as peer:
            if number % 5:
                assert text(peer.call("old_facts", text=number)) == str(number)
            else:
                started = peer.start("tools/call", tool("old_wait") | PROGRESS)
                peer.hear("notifications/progress")
                peer.cancel(started)
        counts.append(len(process.children(OLD[1])))

    with concurrent.futures.ThreadPoolExecutor(10) as pool:
        list(pool.map(call, range(100)))
    assert 1 <= max(counts) <= most
    HttpPeer(process.url, MODERN, capabilities).call("old_facts")
    children = process.children(OLD[1])
    assert children
    process.__exit__()
    assert not any(child.is_running() for child in children)


def test_a_call_that_failed_here_but_goes_on_there_asks_nobody_else(gateway):
    url = gateway(USERS, old=(OLD, "timeout = 3")).url
    ann, bo = (echoing(url, MODERN, name, token=name) for name in ("ann", "bo"))
    started = ann.start("tools/call", tool("old_ask_later", text="ann's secret") | PROGRESS)
    ann.hear("notifications/progress")
    assert "may have run" in text(started.result(30)["result"])
    bo.call("old_go", text="for bo")
    assert text(bo.call("old_ask", text="for bo")) == "bo"
    assert set(bo.asked) == {"for bo"}


def test_a_server_that_has_never_asked_stays_one_process(gateway):
    peer = HttpPeer(gateway(old=OLD).url, MODERN)
    before = peer.call("old_facts")["structuredContent"]["pid"]
    peer.start("tools/call", tool("old_wait") | PROGRESS)
    peer.hear("notifications/progress")
    assert peer.call("old_facts")["structuredContent"]["pid"] == before
    peer.call("old_go")


def test_unanswered_questions_leave_a_place_and_a_crash_harms_only_its_own_child(gateway):
    url = gateway(USERS, old=(OLD, "connections = 3")).url
    ann, bo = (HttpPeer(url, MODERN, token=name) for name in ("ann", "bo"))
    _, retry = held(ann, "first"), held(bo, "second")
    assert text(HttpPeer(url, MODERN, {}, "bo").call("old_facts", text="served")) == "served"
    assert "may have run" in text(ann.call("old_exit"))
    assert text(bo.result("tools/call", retry)) == "answered"
