import asyncio
import json
import sys

import psutil
import pytest

from ferrule import SetupError, ToolError


def command(script, *words, more=""):
    argv = json.dumps([sys.executable, "-c", script, *words])
    return f'[commands.run]\ndescription = "Run it."\nargv = {argv}\n{more}'


SHOW = "import sys; print(sys.argv[1:])"


async def test_text_stays_one_argument_and_is_never_an_option(serve):
    parameters = """
    params.text = {}
    params.label = { optional = true }
    params.count = { type = "integer", default = 2, maximum = 5 }
    params.loud = { type = "boolean", flag = "-v" }
    params.code = { pattern = "[a-z]+", optional = true }
    params.last = { optional = true }
    """
    words = ["{text}", "--label={label}", "{count}", "{loud}", "{code}", "{{x}}", "--", "{last}"]
    async with serve(command(SHOW, *words, more=parameters)) as client:
        assert (
            await client.use("run", text="a; $(b) {count}")
            == "['a; $(b) {count}', '2', '{x}', '--']\n[exit status 0]"
        )
        shown = await client.use("run", text="", label="-x", loud=True, last="--version")
        assert shown.startswith("['', '--label=-x', '2', '-v', '{x}', '--', '--version']")
        for bad in (
            {"text": "--version"},
            {"text": "\0"},
            {"count": -1},
            {"count": 6},
            {"code": "a\n"},
            {"other": 1},
        ):
            with pytest.raises(ToolError, match=next(iter(bad))):
                await client.use("run", **{"text": "x"} | bad)


async def test_a_minimal_environment_the_exit_status_and_stderr(serve, monkeypatch, tmp_path):
    monkeypatch.setenv("API_SECRET", "hunter2")
    script = "import os, sys; print(os.getcwd(), os.getenv('API_SECRET'), os.getenv('GIVEN'));"
    script += "sys.exit('bad')"
    async with serve(command(script, more='env.GIVEN = "yes"')) as client:
        failed = await client.call_tool("run", check=False)
    assert (failed.is_error, failed.text) == (
        True,
        f"{tmp_path} None yes\n[stderr ends with]\nbad\n[exit status 1]",
    )


async def test_long_output_is_cut_with_a_way_on_also_as_a_task(serve):
    options = "read_only = true\ntask = true\noutput_bytes = 1000"
    async with serve(
        command("for n in range(10**5): print(f'{{n}}'.zfill(9))", more=options)
    ) as client:
        assert (await client.call_tool("run", detach=True)).task_id
        assert (await client.use("run")).endswith(
            "000000099\n[Cut here. It wrote 1000000 bytes. "
            "Narrow the arguments, or go on with skip=1000.]\n[exit status 0]"
        )
        assert (await client.use("run", skip=1000)).startswith("000000100\n")


async def test_a_cut_falls_between_characters(serve):
    script = "import sys; sys.stdout.buffer.write(('a' + '中' * 500).encode())"
    async with serve(command(script, more="read_only = true\noutput_bytes = 1001")) as client:
        first, rest = await client.use("run"), await client.use("run", skip=1000)
    assert ("skip=1000" in first, (first + rest).count("中")) == (True, 500)


@pytest.mark.parametrize("how", ["timeout", "cancel"])
@pytest.mark.parametrize("apart", ["process_group=0", "start_new_session=True"])
async def test_the_whole_process_tree_ends(serve, how, apart):
    pids = asyncio.Queue()

    async def hear(reader, writer):
        pids.put_nowait([psutil.Process(int(pid)) for pid in (await reader.read()).split()])
        writer.close()

    async with await asyncio.start_server(hear, "127.0.0.1", 0) as listener:
        script = (
            f"import os, socket, subprocess; child = subprocess.Popen(['sleep', '100'], {apart});"
            f"s = socket.create_connection({listener.sockets[0].getsockname()});"
            "s.send(b'%d %d' % (os.getpid(), child.pid)); s.close(); child.wait()"
        )
        async with serve(
            command(script, more=f"timeout = {3 if how == 'timeout' else 100}")
        ) as client:
            call = asyncio.create_task(client.use("run"))
            tree = await pids.get()
            if how == "cancel":
                call.cancel()
            with pytest.raises(ToolError if how == "timeout" else asyncio.CancelledError):
                await call
    assert all(one.status() == psutil.STATUS_ZOMBIE for one in psutil.wait_procs(tree, 5)[1])


@pytest.mark.parametrize(
    ("argv", "complaint"),
    [
        (["no-such-program", "{text}"], "cannot find the program"),
        (["echo", "{txet}"], "Did you mean 'text'"),
        (["echo"], "params.text is not used"),
        (["sh", "-c", "echo {text}"], "would run as code"),
        (["bash", "--norc", "-euo", "pipefail", "-c", "echo {text}"], "would run as code"),
        (["env", "sh", "-c", "echo {text}"], "would run as code"),
    ],
)
async def test_a_mistake_fails_at_start(serve, argv, complaint):
    with pytest.raises(SetupError, match=rf"\[commands.run\] .*{complaint}"):
        async with serve(
            f'[commands.run]\ndescription = "d"\nargv = {json.dumps(argv)}\nparams.text = {{}}'
        ):
            pass
