"""The client that the official conformance suite's client scenarios drive."""

import asyncio
import json
import os
import sys
import urllib.request

from ferrule import Client, ClientCredentials, EnterpriseIdentity, OAuth, WorkloadIdentity

CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]


async def browse(url):
    """The scenarios' login pages redirect at once, as if the user had agreed."""
    await asyncio.to_thread(lambda: urllib.request.urlopen(url, timeout=10).close())


def credentials():
    """What a user would configure, given what the scenario hands out."""
    given = {name: CONTEXT.get(name) for name in ("client_id", "client_secret")}
    if "valid_jwt" in CONTEXT:
        return WorkloadIdentity(assertion=CONTEXT["valid_jwt"], **given)
    if "idp_id_token" in CONTEXT:
        idp = {name: CONTEXT[name] for name in ("idp_token_endpoint", "idp_client_id")}
        return EnterpriseIdentity(id_token=CONTEXT["idp_id_token"], **idp, **given)
    if "client-credentials" in SCENARIO:
        return ClientCredentials(private_key=CONTEXT.get("private_key_pem"), **given)
    return OAuth(
        client_metadata_url="https://conformance-test.local/client-metadata.json",
        open_url=browse,
        save=False,
        dpop="dpop" in SCENARIO,
        **given,
    )


def planned_calls(tools):
    if "toolCalls" in CONTEXT:
        return [(call["name"], call["arguments"]) for call in CONTEXT["toolCalls"]]
    schemas = {tool.name: tool.input_schema for tool in tools}
    if "json_schema_echo" in schemas:
        return [("json_schema_echo", {"schema": schemas["json_schema_2020_12_tool"]})]
    if SCENARIO == "json-schema-ref-no-deref":
        return []  # Its server only lists.
    return [(name, filled(schema)) for name, schema in schemas.items()]


def filled(schema):
    samples = {"number": 2, "integer": 2, "boolean": True}
    fields = schema.get("properties", {})
    return {name: samples.get(fields[name].get("type"), "x") for name in schema.get("required", ())}


async def main(url):
    async with Client(
        url,
        auth=credentials(),
        on_elicit=lambda question: filled(question.requested_schema),
        on_sample=lambda request: "A sample.",
        roots=[],
    ) as client:
        for name, arguments in planned_calls(await client.list_tools()):
            await client.call_tool(name, arguments)
        if "resources" in client.info.capabilities:
            for resource in await client.list_resources():
                await client.read_resource(resource.uri)
        if "prompts" in client.info.capabilities:
            for prompt in await client.list_prompts():
                await client.get_prompt(prompt.name)


asyncio.run(main(sys.argv[1]))
