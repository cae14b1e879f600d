"""Coverage-guided fuzzing of Ferrule's own parsers. Exits with 1 if it finds anything."""

import argparse
import copy
import json
import multiprocessing
import os
import posixpath
import random
import re
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import atheris
import msgspec
import pyjson5

with atheris.instrument_imports(include=["ferrule"]):
    from ferrule.cli import arguments, jsonc
    from ferrule.client import settings
    from ferrule.client.auth import discovery
    from ferrule.client.results import Result
    from ferrule.core import redaction, sealer
    from ferrule.core.errors import SetupError
    from ferrule.guard import patterns, rules
    from ferrule.guard.settings import Rule
    from ferrule.host import translation
    from ferrule.transport.http import access, reply, request
    from ferrule.wire import downgrade, encoded, excerpts, framing, headers, messages, revisions
    from ferrule.wire.errors import ProtocolError
    from ferrule.wire.templates import Template

TARGETS = {}
SECRET = "hunter2"
# What a mutation may put in place of a value, or into a text.
ODD = [None, True, 0, -1, 0.5, 2**53 + 1, 10**400, "", "x" * 300, [], {}]
PIECES = [*"\0\t\n\r \"'\\/*?#@:;,=%[]{}中\x85\u2028\ufeff", "..", "%2e", "%2f", "%25", "/**/"]


def target(*seeds):
    """A seed is a list of arguments. Mutations keep their number and outermost types."""

    def register(check):
        TARGETS[check.__name__.removeprefix("fuzz_")] = check, seeds
        return check

    return register


def raw(text):
    """Any bytes can be reached, since each character stands for its low byte."""
    return bytes(ord(one) % 256 for one in text)


def nodes(value):
    yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from nodes(child)


def depth(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


def fed(parser, stream):
    """In the stream, | marks where one chunk ends."""
    return [one for chunk in raw(stream).split(b"|") if chunk for one in parser.feed(chunk)]


@target(["{}\n \r\n12345|6789|0\nab|c\n"])
def fuzz_lines(stream):
    *whole, rest = raw(stream).replace(b"|", b"").split(b"\n")
    wanted = [None if len(one) > 8 else one for one in whole if len(one) > 8 or one.strip()]
    assert fed(framing.Lines(8), stream) == wanted + [None] * (len(rest) > 8)


@target(['{"id":1,"res|ult":{"id":2}}\n'], ['{"params":[1],|"method":"a","id":"\\""}\n'])
def fuzz_oversized(stream):
    def read(text):
        heard = []
        fed(framing.Lines(8, heard.append), text)
        return [one.tail for one in heard if one.tail], list(map(excerpts.envelope, heard))

    assert read(stream)[0] == read(stream.replace("|", ""))[0]


@target(["\xef\xbb\xbfid: 1\r|\nevent: a\rdata: b\ndata:|c\n\nretry: 50\n: note\n\n"])
def fuzz_events(stream):
    def read(text):
        parser = framing.Events(8)
        parser.restart()
        found = fed(parser, text)
        return found[: found.index(None) + 1] if None in found else (found, parser.last_id)

    stream = raw(stream).decode("latin-1")
    assert read(stream) == read(stream.replace("|", "")) == read("|".join(stream))


@target(
    ['{"jsonrpc":"2.0","id":1,"method":"a","params":{"_meta":null,"b":[[1e3,"\\u2028"]]}}', {}],
    ["[]", {"jsonrpc": "2.0", "id": "a", "method": "b", "params": {"_meta": {}}}],
    ["0", {"jsonrpc": "2.0", "id": 1, "result": {}, "error": {"code": 1, "message": "a"}}],
)
def fuzz_messages(line, value):
    values = [value]
    with suppress(ProtocolError):
        values.append(messages.decode(raw(line), 4))
        assert depth(values[1]) <= 4
        assert values[1] == json.loads(raw(line))
    for one in values:
        (line,) = messages.encode(one).decode().splitlines()
        assert json.loads(line) == one
        message = messages.parse(one)
        if isinstance(message, messages.Request):
            assert type(message.id) in (int, str)
            assert type(message.params.get("_meta", {})) is dict


@target(['{"type":"text","text":"a\\"]"}', '{"a":[["\\\\","]"]],"b":{}}'])
def fuzz_encoded(block, structured):
    envelope = b'{"jsonrpc":"2.0","id":1,"result":{"content":[%s],"structuredContent":%s}}'
    data = envelope % (raw(block), raw(structured)) + b" " * 16_384
    with suppress(ProtocolError):
        (line,) = messages.encode(encoded.decode(data, 5)).decode().splitlines()
        assert json.loads(line) == json.loads(data)
        assert depth(json.loads(line)) <= 5


@target(
    ["名", {"a": "b"}, "=?base64?Yg==?=", {"properties": {"a": {"x-mcp-header": "A"}}}],
    ["a", {"a": 7}, "7", {"properties": {"a": {"type": "integer", "x-mcp-header": "A"}}}],
)
def fuzz_headers(name, given, sent, schema):
    with suppress(ValueError):
        assert all(re.fullmatch("[!-~]+", one) for one, _ in headers.mirrors(schema))
    marked, params = [("Mcp-Param-A", ("a",))], {"name": name, "arguments": given}
    with suppress(ProtocolError):
        headers.check_arguments({b"mcp-param-a": raw(sent)}, marked, given)
        assert given.get("a") is not None
    if type(given.get("a")) in (str, int, bool):
        made = headers.for_request("tools/call", params, "1", marked)
        assert all(re.fullmatch("[\t -~]*", one) for one in made.values())
        made = {key.lower().encode(): one.encode() for key, one in made.items()}
        headers.check_request(made, "tools/call", params, "1")
        headers.check_arguments(made, marked, given)


@target(["application/json;q=0.5, text/*; q=0,*/*"], ["text/event-stream, application/*;q=0.0"])
def fuzz_accept(header):
    found = reply._accepted(raw(header))
    assert found == reply._accepted(raw(header).upper())
    if raw(header).strip():
        assert found == reply._accepted(raw(header).replace(b",", b" , "))
        assert found == reply._accepted(raw(header).replace(b",", b",\t"))
    assert reply._accepted(raw(header) + b",application/json,text/event-stream;q=0") == (1, 0)


@target(["localhost:80"], ["[::1]:80"], ["127.0.0.1"], ["a.example.com:443"], ["app.test"])
def fuzz_access(authority):
    """What passes must be an allowed name to a browser too, which ends a host at any of /\\?#."""
    allowed = rb"(localhost\.*|127\.[\d.]+|\[[0:]+1(%.*)?\]|[^/\\?#@]*\.example\.com)(:\d*)?"
    check, sent = access.Access(["*.example.com"], ["https://app.test"]).check, raw(authority)
    with suppress(request.Refusal):
        check(sent, None)
        assert re.fullmatch(allowed, sent.lower())
    with suppress(request.Refusal):
        check(None, b"https://" + sent)
        assert re.fullmatch(allowed + rb"|app\.test", sent.lower())


@target(["a://{b}-{c}/{+d}{?e,f}", "a://1-2/3/4?e=5"], ["文://{a*}/{b}.txt", "%E6%96%87://1/2.txt"])
def fuzz_templates(text, uri):
    try:
        template = Template(text)
    except ValueError:
        return
    if (found := template.match(uri)) is not None:
        assert set(template.required) <= set(found) <= {*template.required, *template.optional}
        for name in set(template.required) - set(template.optional):
            assert found[name]
            assert ".." not in re.split(r"[/\\]", found[name])
    assert Template("a://{b}/c").match(f"a://x{quote(uri, safe='')}/c") in (None, {"b": f"x{uri}"})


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


@target(["{}"], ['{ // a\n  "a": {b: [1, {}], /* c */ \'d\': "}",},\r\n}'], ["{a:{d:1}}"])
def fuzz_jsonc(text):
    try:
        before = pyjson5.decode(text)
    except pyjson5.Json5Exception:
        return
    if isinstance(before, dict) and isinstance(inner := before.get("a", {}), dict):
        after = pyjson5.decode(jsonc.put(text, ["a", "d"], {"e": [1]}))
        wanted = before | {"a": inner | {"d": {"e": [1]}}}
        assert json.dumps(after, sort_keys=True) == json.dumps(wanted, sort_keys=True)


SCHEMA = {
    "type": "object",
    "required": ["a"],
    "properties": {
        "a": {"type": "integer"},
        "b": {"anyOf": [{"$ref": "#/$defs/c"}, {"type": ["array", "boolean"], "items": {}}]},
    },
    "$defs": {"c": {"enum": ["a", 1], "oneOf": [{"$ref": "#"}]}},
}


@target(["a=007", "b=yes", SCHEMA], ["a:=[1]", 'b={"c":1.5}', SCHEMA])
def fuzz_arguments(first, second, schema):
    with suppress(SetupError):
        assert len(arguments.parse([first, second], schema)) == 2
    with suppress(SetupError):
        assert type(arguments.typed("a", first[2:], {"type": "integer"}, True)) in (int, type(None))
    assert arguments.parse([f"a={first}"], {"properties": {"a": {"type": "string"}}}) == {
        "a": None if first == "null" else first
    }


@target(
    [{"mcpServers": {"a": {"command": "a 'b'", "env": {"c": "${env:D:-e}"}, "cwd": "~/f"}}}],
    [{"mcp": {"servers": {"a": {"type": "sse", "url": "http://a", "headers": {"b": True}}}}}],
    [{"command": ["a"], "args": ["${workspaceFolder}", 1], "disabled": False, "envFile": ""}],
)
def fuzz_settings(document):
    with suppress(SetupError):
        found = settings.HostFile(document).choose(None)
        if isinstance(found, settings.Command):
            assert found.argv
            assert all(type(one) is str for one in (*found.argv, *found.env.values(), found.cwd))
        else:
            assert found.url.lower().startswith(("http://", "https://"))


@target(['Bearer error=invalid_token, Scope="a \\"b\\"", DPoP algs = "c"', 'a, scope="b"'])
def fuzz_challenge(header, value):
    assert all(name == name.lower() for name in discovery.challenge(header))
    if "\n" not in value:
        quoted = re.sub(r'["\\]', r"\\\g<0>", value)
        found = discovery.challenge(f'Bearer realm="{quoted}", scope=a, {header}')
        assert (found["realm"], found["scope"]) == (value, "a")


BLOCKS = [
    {"type": "text", "text": "a"},
    {"type": "image", "mimeType": "image/png", "data": "AA=="},
    {"type": "audio", "mimeType": "audio/wav", "data": "AA=="},
    {"type": "resource", "resource": {"uri": "a://b", "text": "c"}},
    {"type": "resource_link", "name": "a", "uri": "a://b"},
]
RESULT = {"content": BLOCKS, "structuredContent": [1], "isError": True, "resultType": "complete"}
SAMPLING = {"systemPrompt": "a", "messages": [{"role": "user", "content": BLOCKS[1]}]}


@target([{"description": "a", "inputSchema": SCHEMA}, RESULT, SAMPLING])
def fuzz_translation(tool, result, request):
    parameters = translation.function("a", tool)["function"]["parameters"]
    assert (parameters["type"], type(parameters["properties"])) == ("object", dict)
    assert parameters.keys().isdisjoint({"$ref", "$defs", "anyOf", "oneOf", "allOf"})
    assert 0 < len(translation.result_text(Result(result), 20)) < 100
    for turn in translation.sampling_messages(request):
        assert turn["role"] in ("system", "user", "assistant")
        assert type(turn["content"]) in (str, list)


@target([RESULT])
def fuzz_downgrade(result):
    """Only a tool's result, which a gateway passes on unread."""
    before = copy.deepcopy(result)
    for revision in revisions.LEGACY.values():
        older = downgrade.result("tools/call", result, revision)
        assert result == before
        assert older == downgrade.result("tools/call", older, revision)
        assert older.keys().isdisjoint({"resultType", *revision.lacks_fields})
        assert type(older.get("structuredContent", {})) is dict
        for block in older["content"] if type(older.get("content")) is list else ():
            assert type(block) is not dict or str(block.get("type")) not in revision.lacks_content


def mutated(value, spare, rng):
    """Changing bytes would rarely leave valid JSON, so this changes one place in the tree."""
    if isinstance(value, str):
        if rng.random() < 0.5:
            at = rng.randint(0, len(value))
            return value[:at] + rng.choice(PIECES) + value[at + rng.randint(0, 1) :]
        return atheris.Mutate(value.encode(), len(value.encode()) + 16).decode(errors="ignore")
    other = rng.choice(rng.choice([ODD, spare]))
    if not isinstance(value, dict | list):
        return other
    if not value or rng.random() < 0.2:
        if isinstance(value, list):
            return [*value, other]
        names = [name for one in spare if isinstance(one, dict) for name in one]
        return value | {rng.choice([*names, mutated("", spare, rng)]): other}
    value, key = value.copy(), rng.choice(keys(value))
    value[key] = other if rng.random() < 0.3 else mutated(value[key], spare, rng)
    if rng.random() < 0.1:
        del value[key]
    return value


def keys(value):
    return list(value) if isinstance(value, dict) else range(len(value))


def smaller(value):
    """Every value of the same type that lacks one piece."""
    if isinstance(value, str):
        for size in (16, 4, 2, 1):
            yield from (value[:at] + value[at + size :] for at in range(len(value)))
    elif isinstance(value, dict | list):
        for key in keys(value):
            del (without := value.copy())[key]
            yield without
            for child in smaller(value[key]):
                (changed := value.copy())[key] = child
                yield changed


def fault(check, given):
    """The type and place of what `check` raises. None if it holds."""
    try:
        check(*copy.deepcopy(given))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = [one for one in frames if "ferrule" in one.filename or one.filename == __file__][-1]
        return f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}"


def shrunk(check, given, found):
    while True:
        tries = (one for one in smaller(given) if len(one) == len(given))
        if not (better := next((one for one in tries if fault(check, one) == found), None)):
            return given
        given = better


def run(name, seconds, folder):
    """Goes on after a finding, so that one cannot hide the next."""
    check, seeds = TARGETS[name]
    spare, findings, count = list(nodes(list(seeds))), {}, 0
    deadline = time.monotonic() + seconds

    def mutate(data, most, seed):
        rng = random.Random(seed)
        given = json.loads(data) if data.startswith(b"[") else list(seeds[0])
        at = rng.randrange(len(given))
        given[at] = mutated(given[at], spare, rng)
        return changed if len(changed := msgspec.json.encode(given)) <= most else data

    def test(data):
        nonlocal count
        count += 1
        found = data.startswith(b"[") and fault(check, given := json.loads(data))
        if found and found not in findings:
            findings[found] = shrunk(check, given, found)
        if time.monotonic() > deadline:
            shown = "<br>".join(f"{one}: `{given!a:.500}`" for one, given in findings.items())
            print(f"| {name} | {count:,} | {shown or 'none'} |", flush=True)
            os._exit(bool(findings))  # libFuzzer never returns.

    os.chdir(folder)
    os.mkdir("corpus")
    for number, seed in enumerate(seeds):
        Path(f"corpus/{number}").write_text(json.dumps(seed))
    os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT), 2)
    caps = ["-timeout=20", "-rss_limit_mb=2048", "-max_len=4096", "-len_control=0"]
    # A crossover would splice the bytes of two inputs.
    atheris.Setup([name, "corpus", "-cross_over=0", *caps], test, custom_mutator=mutate)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=float, default=20, help="for each target")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"unknown: {', '.join(unknown)}. Choose from {', '.join(TARGETS)}.")
    print("| Target | Inputs | Findings, with their arguments |\n|---|--:|---|", flush=True)
    failed = False
    for name in options.targets or TARGETS:
        with tempfile.TemporaryDirectory() as folder:
            job = name, options.seconds, folder
            child = multiprocessing.get_context("fork").Process(target=run, args=job)
            child.start()
            child.join()
            log = Path(folder, "log").read_text(errors="replace")
        if "ERROR" in log or child.exitcode not in (0, 1) or "Traceback" in log:
            print(f"| {name} | | hung or crashed |\n\n{log[-3000:]}", flush=True)
        failed |= child.exitcode != 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
