import ast
import asyncio
import json
import shutil
import sys

import psutil
import pytest

from ferrule import SetupError, ToolError


def command(script, *words, more=""):
    script = f"import sys\nfor one in sys.stdout, sys.stderr: one.reconfigure(newline='')\n{script}"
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
@pytest.mark.parametrize(
    "apart",
    [
        pytest.param("process_group=0", marks=pytest.mark.posix),
        pytest.param("start_new_session=True", marks=pytest.mark.posix),
        pytest.param("creationflags=subprocess.DETACHED_PROCESS", marks=pytest.mark.windows),
    ],
)
async def test_the_whole_process_tree_ends(serve, how, apart):
    pids = asyncio.Queue()

    async def hear(reader, writer):
        pids.put_nowait([psutil.Process(int(pid)) for pid in (await reader.read()).split()])
        writer.close()

    async with await asyncio.start_server(hear, "127.0.0.1", 0) as listener:
        script = (
            "import os, socket, subprocess;"
            "argv = [sys.executable, '-c', 'import time; time.sleep(100)'];"
            f"child = subprocess.Popen(argv, {apart});"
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


async def argv_for(client, **arguments):
    return ast.literal_eval((await client.use("run", **arguments)).splitlines()[0])


async def test_a_group_goes_whole_or_not_at_all(serve, caplog):
    parameters = """
    params.namespace = { optional = true }
    params.low = { optional = true }
    params.high = { optional = true }
    params.last = { optional = true }
    params.service = {}
    """
    words = [["-n", "{namespace}"], ["-r", "{low}", "{high}"], ["--", "{last}"], "{service}"]
    async with serve(command(SHOW, *words, more=parameters)) as client:
        assert await argv_for(client, service="s", low="1") == ["s"]
        assert await argv_for(client, service="s", namespace="") == ["-n", "", "s"]
        assert await argv_for(client, service="-s", last="-l") == ["--", "-l", "-s"]
        for bad in ({"namespace": "--all"}, {"service": "-s"}):
            with pytest.raises(ToolError, match="like an option"):
                await client.use("run", **{"service": "s"} | bad)
    assert caplog.text == ""


async def test_a_list_repeats_its_word_or_group_and_each_item_is_guarded(serve):
    parameters = """
    params.env = { type = "array", optional = true, pattern = "[-a-z=]+" }
    params.ids = { type = "array", items = "integer", default = [1], max_items = 2 }
    params.names = { type = "array" }
    params.paths = { type = "array", optional = true }
    """
    words = [["-e", "{env}"], "--id={ids}", "{names}", ["--", "{paths}"]]
    async with serve(command(SHOW, *words, more=parameters)) as client:
        assert await argv_for(client, names=["a b"], env=[]) == ["--id=1", "a b"]
        shown = await argv_for(
            client, names=["a", "b"], env=["c", "d"], ids=[2.0, -3], paths=["-x", "y"]
        )
        assert shown == "-e c -e d --id=2 --id=-3 a b -- -x y".split()
        for bad in (
            {"names": ["a", "--version"]},
            {"names": ["a", "\0"]},
            {"names": []},
            {"env": ["a", "-b"]},
            {"env": ["a", "B"]},
            {"ids": [1, 2, 3]},
        ):
            with pytest.raises(ToolError, match=next(iter(bad))):
                await client.use("run", **{"names": ["a"]} | bad)


async def test_a_negative_number_passes_if_the_minimum_allows_it(serve):
    parameters = """
    params.shift = { type = "integer", minimum = -10 }
    params.end = { default = "" }
    params.steps = { type = "array", items = "number", minimum = -1, optional = true }
    """
    async with serve(
        command(SHOW, "{shift}", "{steps}", ["{shift}{end}"], more=parameters)
    ) as client:
        with pytest.raises(ToolError, match="end must not"):
            await client.use("run", shift=-5, end="rf")
    async with serve(command(SHOW, "{shift}", "{steps}", "{end}", more=parameters)) as client:
        assert await argv_for(client, shift=-5, steps=[-1e-7]) == ["-5", "-0.0000001", ""]
        with pytest.raises(ToolError, match="minimum"):
            await client.use("run", shift=-11)


async def test_an_option_that_could_lose_its_value_gets_a_warning(serve, caplog):
    parameters = """
    params.namespace = { optional = true }
    params.dry = { type = "boolean", flag = "--dry-run" }
    params.count = { default = "1" }
    """
    async with serve(
        command(SHOW, "-n", "{namespace}", "-v", "{dry}", "-k", "{count}", more=parameters)
    ):
        (record,) = caplog.records
    assert 'argument group: ["-n","{namespace}"]' in record.message


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
async def test_output_in_another_encoding_gets_a_note(serve, stream):
    script = f"import sys; sys.{stream}.buffer.write('中文'.encode('gbk'))"
    async with serve(command(script)) as client:
        assert "`encoding`" in await client.use("run")
    async with serve(command(script, more='encoding = "gbk"')) as client:
        assert (await client.use("run")).endswith("中文\n[exit status 0]")
    # Neither a cut within a character nor a real U+FFFD is a wrong encoding.
    script = f"import sys; sys.{stream}.buffer.write(('中' * 999 + chr(0xFFFD)).encode())"
    async with serve(command(script, more="output_bytes = 1000")) as client:
        assert "`encoding`" not in await client.use("run")


@pytest.mark.parametrize(
    ("argv", "complaint"),
    [
        (["sh", ["-c", "echo {a}"], "{b}", "{all}"], "would run as code"),
        (["sh", "-c", ["echo fixed", "{a}"], "{b}", "{all}"], "would run as code"),
        (["env", ["sh", "-c"], ["true", "{a}"], ["true", "{b}"], "{all}"], "would run as code"),
        (["bash", "-o", "{all}", "-c", "true", "{a}", "{b}"], "would run as code"),
        ([["echo"], "{a}", "{b}", "{all}"], "Begin argv with its name"),
        (["echo", [], "{a}", "{b}", "{all}"], "empty group"),
        (["echo", ["{a}", "{b}", "{al}"]], "Did you mean 'all'"),
        (["echo", ["{a}", "{b}", "{all}", "{more}"]], "in one word or group"),
    ],
)
async def test_a_mistake_in_a_group_fails_at_start(serve, argv, complaint):
    parameters = "params.a.optional = true\nparams.b.optional = true\nparams.all.type = 'array'\n"
    parameters += "params.more.type = 'array'" * ("{more}" in str(argv))
    with pytest.raises(SetupError, match=complaint):
        async with serve(
            f'[commands.run]\ndescription = "d"\nargv = {json.dumps(argv)}\n{parameters}'
        ):
            pass


@pytest.mark.posix
async def test_a_script_is_checked_again_for_the_arguments_of_each_call(serve):
    # Only without both a and b, and with both c and d, does a parameter become the script.
    argv = ["sh", "-c", ["echo a", "{a}"], ["echo b", "{b}"], ["{c}", "{d}"], "echo none"]
    parameters = "".join(f"params.{name}.optional = true\n" for name in "abcd")
    config = f'[commands.run]\ndescription = "d"\nargv = {json.dumps(argv)}\n{parameters}'
    async with serve(config) as client:
        assert (await client.use("run", b="x", c="echo c", d="x")).startswith("b\n")
        with pytest.raises(ToolError, match="as code"):
            await client.use("run", c="echo c", d="x")


@pytest.mark.parametrize(("words", "texts"), [(["-e", "{texts}"], []), (["-e{texts}"], ["a", ""])])
async def test_an_option_without_its_value_cannot_open_the_way_for_options(serve, words, texts):
    # To the program, the `--` in `-e -- --version` is the value of -e.
    parameters = 'params.texts = { type = "array", optional = true }\nparams.file = {}'
    async with serve(command(SHOW, *words, "--", "{file}", more=parameters)) as client:
        with pytest.raises(ToolError, match="file must not"):
            await client.use("run", texts=texts, file="--version")
        assert (await argv_for(client, texts=texts, file="a"))[-3:] == ["-e", "--", "a"]
        assert (await argv_for(client, texts=["a"], file="-a"))[-2:] == ["--", "-a"]


@pytest.mark.posix
@pytest.mark.parametrize(
    ("words", "is_script"),
    [
        (["./cmd", "/c", "tool", "-file"], True),
        (["./pwsh", "-NoProfile", "-Command", "Read-It", "-File"], True),
        (["./pwsh", "-File", "read.ps1", "-c"], False),
    ],
)
async def test_another_programs_file_option_lets_no_code_through(serve, tmp_path, words, is_script):
    (tmp_path / words[0]).symlink_to(shutil.which("true"))
    argv = json.dumps([*words, "{path}"])
    async with serve(
        f'[commands.run]\ndescription = "d"\nargv = {argv}\nparams.path = {{}}'
    ) as client:
        assert await client.use("run", path="C:\\订单\\a-1.txt") == "[exit status 0]"
        for path in "a&calc", "a; calc", "$(calc)":
            result = await client.call_tool("run", {"path": path}, check=False)
            assert ("as code" in result.text) == is_script
