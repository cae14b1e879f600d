"""The fixture that the official conformance suite's server scenarios describe."""

import asyncio
import base64
import io
import itertools
import wave
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from ferrule import Audio, Context, Declined, Image, ProtocolError, Resource, Server, ToolError

server = Server("ferrule-conformance", "1.0.0")
serials = itertools.count()

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)


@server.tool
def test_simple_text() -> str:
    """Return a text."""
    return "This is a simple text response for testing."


@server.tool
def test_image_content() -> Image:
    """Return an image."""
    return Image(PIXEL)


@server.tool
def test_audio_content() -> Audio:
    """Return a moment of silence."""
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16))
    return Audio(file.getvalue())


@server.tool
def test_embedded_resource() -> Resource:
    """Return a resource."""
    return Resource("test://embedded-resource", "This is an embedded resource content.")


@server.tool
def test_multiple_content_types() -> list:
    """Return a text, an image and a resource."""
    resource = Resource("test://mixed-content-resource", {"test": "data", "value": 123})
    return ["Multiple content types test:", Image(PIXEL), resource]


@server.tool(name="test_logging_tool")
@server.tool
async def test_tool_with_logging(ctx: Context) -> str:
    """Log three messages."""
    for message in "Tool execution started", "Tool processing data", "Tool execution completed":
        ctx.log(message)
        await asyncio.sleep(0.05)
    return "Logged."


@server.tool
async def test_tool_with_progress(ctx: Context) -> str:
    """Report progress three times."""
    for done in 0, 50, 100:
        ctx.progress(done, 100)
        await asyncio.sleep(0.05)
    return "Reported."


@server.tool
def test_error_handling() -> str:
    """Fail."""
    raise ToolError("This tool intentionally returns an error for testing")


@server.tool
async def test_reconnection() -> str:
    """Answer after a pause."""
    await asyncio.sleep(0.1)
    return "Answered."


@server.tool
def test_sampling(prompt: str, ctx: Context) -> str:
    """Ask the client's model."""
    return f"LLM response: {ctx.sample(prompt, max_tokens=100)}"


class Account(BaseModel):
    username: str = Field(description="User's response")
    email: str = Field(description="User's email address")


class Defaults(BaseModel):
    name: str = "John Doe"
    age: int = 30
    score: float = 95.5
    status: Literal["active", "inactive", "pending"] = "active"
    verified: bool = True


def ask(ctx, message, form):
    try:
        return f"action=accept, content={ctx.elicit(message, form)}"
    except Declined as refusal:
        return f"action={refusal.action}"


@server.tool
def test_elicitation(message: str, ctx: Context) -> str:
    """Ask the user."""
    return f"User response: {ask(ctx, message, Account)}"


@server.tool
def test_elicitation_sep1034_defaults(ctx: Context) -> str:
    """Ask with a form that has defaults."""
    return f"Elicitation completed: {ask(ctx, 'Check these.', Defaults)}"


@server.tool
def test_elicitation_sep1330_enums(ctx: Context) -> str:
    """Ask with every kind of choice."""
    plain = {"type": "string", "enum": ["option1", "option2", "option3"]}
    titled = [{"const": f"value{n}", "title": f"Choice {n}"} for n in (1, 2, 3)]
    fields = {
        "untitledSingle": plain,
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": {
            "type": "string",
            "enum": ["opt1", "opt2", "opt3"],
            "enumNames": list("ABC"),
        },
        "untitledMulti": {"type": "array", "items": plain},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    }
    return f"Elicitation completed: {ask(ctx, 'Choose.', {'type': 'object', 'properties': fields})}"


STRING = {"type": "string"}
CONTACT = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {
        "address": {
            "$anchor": "addressDef",
            "type": "object",
            "properties": {"street": STRING, "city": STRING},
        }
    },
    "properties": {
        "name": STRING,
        "address": {"$ref": "#/$defs/address"},
        "contactMethod": {"type": "string", "enum": ["phone", "email"]},
        "phone": STRING,
        "email": STRING,
    },
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}


@server.tool(input_schema=CONTACT)
def json_schema_2020_12_tool(**contact):
    """Tool with JSON Schema 2020-12 features"""
    return contact


@server.tool
def test_header(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    """Return an argument that a header mirrors."""
    return region


@server.tool
def test_trigger_tool_change() -> str:
    """Add a tool."""
    server.tool(test_simple_text, name=f"added_{next(serials)}")
    return "Added."


@server.tool
def test_trigger_prompt_change() -> str:
    """Add a prompt."""
    server.prompt(test_simple_prompt, name=f"added_{next(serials)}")
    return "Added."


def form(name, kind="string"):
    return {"type": "object", "properties": {name: {"type": kind}}, "required": [name]}


@server.tool(name="test_streaming_elicitation")
@server.tool
def test_input_required_result_elicitation(ctx: Context) -> str:
    """Ask for a name."""
    return f"Hello, {ctx.elicit('What is your name?', form('name'), key='user_name')['name']}!"


@server.tool(name="test_missing_capability")
@server.tool
def test_input_required_result_sampling(ctx: Context) -> str:
    """Ask the client's model."""
    return ctx.sample("What is the capital of France?", max_tokens=100, key="capital_question")


@server.tool
def test_input_required_result_list_roots(ctx: Context) -> str:
    """Ask for the client's roots."""
    return ", ".join(ctx.roots(key="client_roots"))


@server.tool(name="test_input_required_result_tampered_state")
@server.tool
def test_input_required_result_request_state(ctx: Context) -> str:
    """Carry a step's result across a question."""
    word = ctx.step("word", lambda: "state-ok")
    ctx.elicit("Please confirm", form("ok", "boolean"), key="confirm")
    return word


@server.tool(name="test_input_required_result_capabilities")
@server.tool
async def test_input_required_result_multiple_inputs(ctx: Context) -> list:
    """Ask, in one round, everything that the client can answer."""
    questions = {
        "elicitation": lambda: ctx.elicit("What is your name?", form("name"), key="user_name"),
        "sampling": lambda: ctx.sample("Generate a greeting", max_tokens=50, key="greeting"),
        "roots": lambda: ctx.roots(key="client_roots"),
    }

    async def put(question):
        return question()

    return await asyncio.gather(
        *(put(question) for name, question in questions.items() if name in ctx.call.capabilities)
    )


@server.tool
def test_input_required_result_multi_round(ctx: Context) -> str:
    """Ask two questions in turn."""
    name = ctx.elicit("Step 1: What is your name?", form("name"), key="step1")["name"]
    color = ctx.elicit("Step 2: What is your favorite color?", form("color"), key="step2")["color"]
    return f"{name} likes {color}."


@server.resource("test://static-text", mime_type="text/plain")
def static_text() -> str:
    """A text."""
    return "This is the content of the static text resource."


@server.resource("test://static-binary", mime_type="image/png")
def static_binary() -> bytes:
    """An image."""
    return PIXEL


@server.resource("test://template/{id}/data")
def data(id: str) -> dict:
    """The data of an id."""
    return {"id": id, "templateTest": True, "data": f"Data for ID: {id}"}


@server.resource("test://watched-resource")
def watched() -> str:
    """A text to subscribe to."""
    return "Watched."


@server.prompt
def test_simple_prompt() -> str:
    """A prompt without arguments."""
    return "This is a simple prompt for testing."


@server.prompt(complete={"arg1": ["paris", "park", "party"]})
def test_prompt_with_arguments(arg1: str, arg2: str) -> str:
    """A prompt with arguments."""
    return f"Prompt with arguments: arg1='{arg1}', arg2='{arg2}'"


@server.prompt
def test_prompt_with_embedded_resource(resourceUri: str) -> list:
    """A prompt that holds a resource."""
    resource = Resource(resourceUri, "Embedded resource content for testing.")
    return [resource, "Please process the embedded resource above."]


@server.prompt
def test_prompt_with_image() -> list:
    """A prompt that holds an image."""
    return [Image(PIXEL), "Please analyze the image above."]


@server.prompt
def test_input_required_result_prompt(ctx: Context) -> str:
    """A prompt that asks first."""
    question = "What context should the prompt use?"
    return ctx.elicit(question, form("context"), key="user_context")["context"]


@server.tool
def greet(name: str = "world") -> str:
    """Greet someone."""
    return f"Hello, {name}!"


@server.tool(task=True)
async def slow_compute(seconds: float = 0, label: str = "") -> str:
    """Take some seconds."""
    await asyncio.sleep(seconds)
    return f"Computed {label}"


@server.tool(task=True, task_required=True)
async def failing_job() -> str:
    """End in a tool error."""
    await asyncio.sleep(1)
    raise ToolError("The job failed.")


@server.tool(task=True)
def protocol_error_job() -> str:
    """End in a protocol error."""
    raise ProtocolError(-32603, "The job broke.")


@server.tool(task=True)
def confirm_delete(ctx: Context, filename: str = "notes.txt") -> str:
    """Ask from inside a task."""
    return f"Confirmed: {ctx.elicit(f'Delete {filename}?', form('confirm', 'boolean'))}"


@server.tool(task=True)
async def multi_input(ctx: Context) -> list:
    """Ask two questions at once from inside a task."""

    async def put(*field):
        return ctx.elicit(f"Give {field[0]}.", form(*field))

    return await asyncio.gather(put("name"), put("confirm", "boolean"))


@server.tool(task="manual", task_required=True)
def test_tool_with_task(ctx: Context) -> str:
    """Ask first, then become a task."""
    name = ctx.elicit("What is your name?", form("name"), key="user_name")["name"]
    ctx.detach()
    return f"Hello, {name}!"
