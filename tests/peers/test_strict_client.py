"""The official TypeScript client, which checks each result against its tool's output schema."""

import contextlib
import json

import pytest

from ferrule.doctor import strict
from ferrule.wire import patterns

from support.fake import TOOL, Fake, on
from support.processes import FERRULE, ROOT, SERVERS, node, node_script, run, serve_http

pytestmark = pytest.mark.slow


def verdicts(mode, *urls):
    done = run(*node_script(ROOT / "tests/peers/typescript_results.js"), mode, *urls, timeout=100)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_it_accepts_every_kind_of_return_value():
    with serve_http(SERVERS / "returning.py") as process:
        for mode in ("v1", "legacy", "auto"):
            (found,) = verdicts(mode, process.url)
            others = {name: one for name, one in found.items() if one != "accepted"}
            assert others == {"failure": "tool error", "infinity": "tool error"}
            assert len(found) == 29


def with_field(schema):
    return {"type": "object", "properties": {"a": schema}}


# Each output schema, a result for it, and what the doctor says.
CASES = [
    (with_field({"type": "string", "pattern": "^[a\\-b]+$"}), "a-b", None),
    (with_field({"type": "string", "pattern": "^(?P<a>b)$"}), "b", "strict-schema"),
    (with_field({"nullable": True}), None, "strict-schema"),
    (with_field({"id": "a"}), None, "strict-schema"),
    (with_field(True), None, "strict-schema"),
    ({"type": "array"}, None, "strict-schema"),
    (with_field({"type": "string", "format": "date-time"}), "2026-01-02T03:04:05", "strict-result"),
    (with_field({"type": "string", "format": "duration"}), "PT1.5S", "strict-result"),
    (with_field({"type": "integer", "default": None}), None, "strict-result"),
]


def serving(schema, value):
    reply = {"result": {"content": [], "structuredContent": {"a": value}}}
    return Fake(on("tools/call", reply), [TOOL | {"outputSchema": schema}])


def test_the_doctor_finds_what_it_refuses():
    with contextlib.ExitStack() as stack:
        fakes = [stack.enter_context(serving(schema, value)) for schema, value, _ in CASES]
        found = verdicts("v1", *(fake.url for fake in fakes))
    for (schema, _, code), fake, verdict in zip(CASES, fakes, found, strict=True):
        codes = [one.code for one in strict.check(fake.tools, is_legacy=True)]
        assert codes == ([code] if code else []), schema
        assert (verdict == {"hello": "accepted"}) == (code is None), (schema, verdict)


def test_the_doctor_reports_it_as_a_fault():
    with serving(*CASES[1][:2]) as fake:
        done = run(*FERRULE, "doctor", fake.url)
    assert done.returncode == 1
    assert "JavaScript cannot compile" in " ".join(done.stdout.split())


def test_patterns_are_judged_as_javascript_does():
    samples = r"""^\d{3}-\d{2,}$ a\-b [a\-b] [\_] \Aa a\Z (?i)a (?P<a>b) (?<a>b) (?:a)(?!b) a++
    a+? a{,3} a{2}+ (?>a) \p{L}+ \u4e00 \\Z [(?P] \++ a] \/ (?#a) \@""".split()
    script = """console.log(JSON.stringify(JSON.parse(process.argv[1]).map((one) => {
        try { return Boolean(new RegExp(one, "u")); } catch { return false; } })))"""
    compiles = json.loads(run(node(), "-e", script, json.dumps(samples)).stdout)
    ours = {one: patterns.unportable_part(one) is None for one in samples}
    assert ours == dict(zip(samples, compiles, strict=True))
