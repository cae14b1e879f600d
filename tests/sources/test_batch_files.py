"""The values that a batch file may get. Python stands for one, so these tests run anywhere."""

import json
import sys

import pytest

from ferrule import ToolError
from ferrule.core import files

ARGV = json.dumps([sys.executable, "-c", "import sys; print(sys.argv[1:])", "{text}", "{mode}"])
COMMAND = f"""
[commands.run]
description = "Run it."
argv = {ARGV}
params.text = {{}}
params.mode = {{ enum = ["--mode=fast"], optional = true }}
"""


@pytest.fixture(autouse=True)
def as_batch_file(monkeypatch):
    monkeypatch.setattr(files, "is_batch_file", lambda program: True)


async def test_a_value_cannot_become_several_arguments(serve):
    async with serve(COMMAND) as client:
        for text in ",--force", "a;--force", "a=--force", "a\f--force", "a\u3000--force":
            with pytest.raises(ToolError, match="split"):
                await client.use("run", text=text)
        # Python quotes an argument that has a space.
        assert (await client.use("run", text="a, b")).startswith("['a, b']")


async def test_a_choice_is_the_operators_own_text(serve):
    async with serve(COMMAND) as client:
        shown = await client.use("run", text="a", mode="--mode=fast")
    assert shown.startswith("['a', '--mode=fast']")
