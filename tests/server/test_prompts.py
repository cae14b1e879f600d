from typing import Literal

import pytest

from ferrule import Message

from support.direct import respond, result


def test_a_prompt_lists_its_arguments_and_converts_them(server):
    @server.prompt
    def review(code: str, rounds: int = 1):
        """Review code.

        Args:
            code: The source.
        """
        return [f"{code} x{rounds + 1}", Message("Gladly.", "assistant")]

    assert result(server, "prompts/list")["prompts"][0]["arguments"] == [
        {"name": "code", "description": "The source.", "required": True},
        {"name": "rounds", "required": False},
    ]
    assert result(
        server, "prompts/get", {"name": "review", "arguments": {"code": "c", "rounds": "2"}}
    ) == {
        "description": "Review code.",
        "messages": [
            {"role": "user", "content": {"type": "text", "text": "c x3"}},
            {"role": "assistant", "content": {"type": "text", "text": "Gladly."}},
        ],
    }
    error = respond(server, "prompts/get", {"name": "review"})["error"]
    assert (error["code"], "code: Field required" in error["message"]) == (-32602, True)


def complete(server, ref, name, value, **known):
    params = {
        "ref": ref,
        "argument": {"name": name, "value": value},
        "context": {"arguments": known},
    }
    return result(server, "completion/complete", params)["completion"]


def test_completions_come_from_choices_lists_and_functions(server):
    async def cities(typed, country):
        return [f"{country}-{typed}{number}" for number in range(150)]

    @server.prompt(complete={"country": ["China", "Chile", "Peru"], "city": cities})
    def trip(country: str, city: str, by: Literal["train", "plane"], note: str): ...

    ref = {"type": "ref/prompt", "name": "trip"}
    assert complete(server, ref, "country", "ch")["values"] == ["China", "Chile"]
    assert complete(server, ref, "by", "t")["values"] == ["train"]
    assert complete(server, ref, "note", "")["values"] == []
    many = complete(server, ref, "city", "b", country="cn")
    assert (many["values"][0], len(many["values"]), many["total"], many["hasMore"]) == (
        "cn-b0",
        100,
        150,
        True,
    )


def test_a_template_completes_too(server):
    server.resource("a://{x}", complete={"x": lambda typed: [typed * 2]})(lambda x: x)
    assert complete(server, {"type": "ref/resource", "uri": "a://{x}"}, "x", "o")["values"] == [
        "oo"
    ]
    with pytest.raises(ValueError, match="no argument 'y'"):
        server.resource("b://{x}", complete={"y": []})(lambda x: x)
