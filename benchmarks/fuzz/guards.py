"""Sealed values, redaction, rules and the templates of credentials."""

import posixpath
import re
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from benchmarks.fuzz.engine import SECRET, nodes, raw, target
from ferrule.core import redaction, sealer
from ferrule.core.caller import Caller
from ferrule.credentials import templates
from ferrule.guard import patterns, rules
from ferrule.guard.settings import Rule
from ferrule.wire import messages

SEALER = sealer.Sealer(b"key")
SIGNED, SEALED = SEALER.sign("a", b"b", 2**40), SEALER.seal("a", b"b", 2**40)


@target([SIGNED, "b", {}], [SEALED, "b", {"a": [1]}])
def fuzz_sealing(token, binding, value):
    binding = raw(binding)
    assert bool(SEALER.verify(token, binding)) == ((token, binding) == (SIGNED, b"b"))
    if SEALER.open(token, binding) is not None:
        # Base64 has several spellings of the same bytes.
        assert (token[:2], binding) == ("1.", b"b")
        assert sealer._bytes(token[2:]) == sealer._bytes(SEALED[2:])
    assert SEALER.open(SEALER.seal(value, binding, 2**40), binding) == value
    assert SEALER.verify(SEALER.sign(value, binding, 2**40), binding) == (value, 2**40)
    assert SEALER.verify(SEALER.sign(value, binding, 1), binding) is None


@target(
    [{"a": [{"token": {"type": "string"}}], "b": '{"secret": 1}'}, f"http://a:{SECRET}@b/c?d=e"],
    [{}, f"https://a/b?c={SECRET}&d=e#f"],
)
def fuzz_redaction(value, url):
    hidden = redaction.value(value)
    assert redaction.value(hidden) == hidden
    if SECRET not in str(value):
        for node in list(nodes(value)):
            if isinstance(node, dict):
                node["password"] = SECRET
        assert SECRET not in str(redaction.value([value, messages.encode(value).decode()]))
    shown = redaction.url(url)
    with suppress(ValueError):
        parts = urlsplit(url)
        secrets = [parts.password, *(one.partition("=")[2] for one in parts.query.split("&"))]
        if SECRET in secrets and url.count(SECRET) == 1 and url.isprintable():
            assert SECRET not in shown


@target(["a://{tenant}/*b*c", "a://t/1b/2c", [1, 0.5]], ["*/a", "docs/t/./a", ["a", True]])
def fuzz_rules(pattern, text, values):
    if pattern.count("*") < 5:  # With more, the regular expression is what takes for ever.
        wanted = ".*".join(map(re.escape, pattern.replace("{tenant}", "t").split("*")))
        assert patterns.Patterns([pattern], "t").match(text) == bool(
            re.fullmatch(wanted, text, re.S)
        )
    if patterns.Patterns(["a://t/*"]).match_uri(text):
        assert posixpath.normpath(unquote(text) + "/x").startswith("a:/t/")
    if rules.Check(Rule(under=["docs/{tenant}"]), "t").passes(text):
        for path in (text, unquote(text).replace("\\", "/")):
            assert posixpath.normpath(path + "/x").startswith("docs/t/")
    leaves = [one for one in nodes(values) if not isinstance(one, list)]
    for rule, fits in [
        (Rule(min=0.0, max=1.0), lambda one: type(one) in (int, float) and 0 <= one <= 1),
        (Rule(one_of=["a", 1]), lambda one: one in ("a", 1) and one is not True),
        (Rule(pattern=r"[0-9]"), lambda one: str(one) in set("0123456789")),
    ]:
        assert not rules.Check(rule, None).passes(values) or (leaves and all(map(fits, leaves)))


@target(["X-User", "{name} of {tenant}; {roles}", "a, b", "{name}"], words=["{name}", "{secret}"])
def fuzz_credentials(header, template, name, role):
    caller = Caller(name=name, tenant="t", roles=(role, "r"))
    sent = templates.caller_headers({"a": "{name}", "b": "{roles}"}, caller)
    assert unquote((sent["a"] or "").strip()) == name
    assert [unquote(one.strip()) for one in sent["b"].split(",")] == [role, "r"]
    assert templates.with_secret({"a": "b {secret}"}, name) == {"a": f"b {name}"}
    try:
        templates.check_headers("a", {header: template}, templates.CALLER_FIELDS)
    except ValueError:
        return
    value = templates.caller_headers({header: template}, caller)[header]
    assert re.fullmatch("[!-9;-~]+", header)
    assert value is None or value.isprintable()
