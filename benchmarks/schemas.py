"""Check what Ferrule's client and server send against each revision's official schema."""

import argparse
import asyncio
import contextlib
import json
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

import jsonschema

from ferrule import Client, Context, ProtocolError, ResourceLink
from ferrule.wire.revisions import MODERN, REVISIONS
from tests.conformance.server import server

SERVE = "from benchmarks.schemas import server; server.run('stdio', store={!r}, config=None)"
# Ferrule has no use for these. Any other method that goes unseen is a gap in this script.
UNSENT = ("tasks/", "notifications/tasks/", "notifications/roots/", "notifications/elicitation/")
ERRORS = {-32601: "MethodNotFoundError", -32602: "InvalidParamsError", -32603: "InternalError"}
WATCHED = "test://watched-resource"


@server.tool(title="The rest", icons=["https://example.test/icon.png"], read_only=True)
def the_rest(ctx: Context) -> ResourceLink:
    server.resource("test://added")(lambda: "")
    server.resource_updated(WATCHED)
    ctx.progress(1, 2, "Half done")
    return ResourceLink(WATCHED, "watched")


@server.tool
def pay(ctx: Context) -> None:
    ctx.elicit_url("Pay here", "https://example.test/pay")


@server.prompt
async def stop() -> str:
    signal.raise_signal(signal.SIGTERM)  # Only a server that is closing ends a subscription.
    return "Stopping."


def fill(schema):
    """Values for the required fields of a tool or a form."""
    samples = {"string": "test://text", "boolean": True}
    return {one: samples[schema["properties"][one]["type"]] for one in schema.get("required", [])}


def answer(question):
    if not (form := question.get("requestedSchema")):
        return True
    # schema.json allows an answer only integers, where schema.ts, its source, allows any number.
    return fill(form) | {
        name: 1 for name, one in form["properties"].items() if one["type"] == "number"
    }


async def converse(revision, folder):
    records = []
    command = [sys.executable, "-c", SERVE.format(f"sqlite:///{folder}/state.db")]
    answers = dict(on_elicit=answer, on_sample=lambda _: "Paris", roots=[folder])
    ears = dict(on_log=lambda _: None, on_change=lambda *_: None, trace=records.append)
    async with Client(command, revision=revision, **answers, **ears) as client:
        await client.subscribe(WATCHED)
        for tool in await client.list_tools():
            with contextlib.suppress(ProtocolError):
                await client.call_tool(tool["name"], fill(tool["inputSchema"]), check=False)
        for prompt in await client.list_prompts():
            names = [one["name"] for one in prompt.get("arguments", [])]
            with contextlib.suppress(ProtocolError):
                if prompt["name"] != "stop":
                    await client.get_prompt(prompt["name"], dict.fromkeys(names, "test://text"))
        for resource in await client.list_resources():
            await client.read_resource(resource["uri"])
        await client.list_resource_templates()
        await client.complete("test_prompt_with_arguments", "arg1", "pa", {"arg2": "x"})
        await client.complete("test://template/{id}/data", "id")
        missing = [("resources/read", {"uri": "test://none"}), ("tools/call", {"name": "none"})]
        for method, params in [*missing, ("example/none" if revision == MODERN else "ping", {})]:
            with contextlib.suppress(ProtocolError):
                await client.request(method, params)
        with contextlib.suppress(TimeoutError):  # Giving up sends a cancellation.
            await asyncio.wait_for(client.call_tool("test_reconnection"), 0.02)
        await client.unsubscribe(WATCHED)
        await client.get_prompt("stop")
        await asyncio.sleep(0.1)
    return [(one["from"], one["message"]) for one in records if "message" in one]


def check(schema, conversation):
    """How often each definition was checked, the violations, and the methods that went unseen."""
    section = "$defs" if "$defs" in schema else "definitions"
    known, counts, problems, asked = schema[section], Counter(), [], {}
    named = {
        method: name
        for name, one in known.items()
        if (method := one.get("properties", {}).get("method", {}).get("const"))
        and name != "ClientNotification"  # A union with one member looks like that member.
    }
    validator = jsonschema.validators.validator_for(schema)

    def validate(name, value):
        counts[name] += 1
        errors = validator({**schema, "$ref": f"#/{section}/{name}"}).iter_errors(value)
        if error := jsonschema.exceptions.best_match(errors):
            problems.append(f"{name} at {error.json_path}: {error.message[:300]}")

    def result_of(method):
        name = named.get(method, "").removesuffix("Request") + "Result"
        return name if name in known else "EmptyResult" if method in named else "Result"

    for side, message in conversation:
        validate("JSONRPCMessage", message)
        if method := message.get("method"):
            asked[side, message.get("id")] = method
            if method in named:
                validate(named[method], message)
            elif not method.startswith(("tasks/", "example/")):
                problems.append(f"{side} sent {method}, which this revision lacks")
            for key, given in message.get("params", {}).get("inputResponses", {}).items():
                validate(
                    "InputResponse" if method == "tasks/update" else result_of(asked[key]), given
                )
        elif "error" in message:
            if (name := ERRORS.get(message["error"]["code"])) in known:
                validate(name, message["error"])
        elif (result := message["result"]).get("resultType") == "input_required":
            validate("InputRequiredResult", result)
            for key, question in result["inputRequests"].items():
                asked[key] = question["method"]
                validate(named[question["method"]], question)
        else:
            method = asked["client" if side == "server" else "server", message["id"]]
            # A task is an extension's result, which the core schema knows only as a Result.
            validate("Result" if result.get("resultType") == "task" else result_of(method), result)
    return counts, problems, sorted(method for method, name in named.items() if not counts[name])


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.schemas", description=__doc__)
    parser.add_argument("folder", type=Path, help="schema/ in the specification's repository")
    schemas, failed = parser.parse_args().folder, False
    for revision in REVISIONS:
        schema = json.loads((schemas / revision / "schema.json").read_bytes())
        with tempfile.TemporaryDirectory() as folder:
            conversation = asyncio.run(converse(revision, folder))
        counts, problems, unseen = check(schema, conversation)
        problems += [f"{one} was never sent" for one in unseen if not one.startswith(UNSENT)]
        print(
            f"{revision}: {len(conversation)} messages, {len(counts)} definitions, "
            f"{len(problems)} violations. Not sent: {', '.join(unseen) or 'nothing'}"
        )
        for problem, times in Counter(problems).items():
            print(f"  {times} x {problem}")
        failed |= bool(problems)
    sys.exit(failed)


if __name__ == "__main__":
    main()
