"""A program as a tool, with no shell between the caller's text and its arguments."""

import asyncio
import codecs
import contextlib
import os
import shutil
import sys
from typing import Any

from ferrule.core import files
from ferrule.core.children import Child
from ferrule.core.errors import SetupError, ToolError
from ferrule.registry.provider import Provider
from ferrule.server.catalog import Catalog
from ferrule.server.options import ToolOptions
from ferrule.server.provider import FunctionProvider
from ferrule.sources import output
from ferrule.sources.commands import shells
from ferrule.sources.commands.argv import Argv
from ferrule.sources.commands.settings import Command
from ferrule.sources.parameters import Parameter, input_schema

_INHERITED = ["PATH", "LANG", "LC_ALL", "TZ", "SYSTEMROOT"]
if sys.platform == "win32":
    _INHERITED += ["SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "TEMP", "TMP"]
_STDERR_BYTES = 2000
# What may be left of a character that a cut has split.
_SPLIT_BYTES = 3
_SKIP = Parameter(
    type="integer", minimum=0, default=0, description="Bytes of output to skip, after a cut."
)


def provider(name: str, settings: Command) -> Provider:
    """One tool, which runs the program."""
    program = _Program(name, settings)
    # Going on means running it again, which only a command without effects may do.
    parameters = settings.params | ({"skip": _SKIP} if program.can_go_on else {})
    options = ToolOptions(name=name, description=settings.description, read_only=settings.read_only)
    if settings.task:
        options.update({"task": True, "rerun": settings.read_only})
    options["input_schema"] = input_schema(parameters)
    catalog = Catalog()
    catalog.add_tool(program.run, **options)
    return FunctionProvider(f"[commands.{name}]", catalog)


class _Program:
    def __init__(self, name: str, settings: Command) -> None:
        self._settings = settings
        self._timeout = settings.timeout or (3600 if settings.task else 30)
        self._env = {
            name: os.environ[name] for name in _INHERITED if name in os.environ
        } | settings.env
        self.can_go_on = settings.read_only and "skip" not in settings.params
        self._argv = Argv(name, settings)
        program = self._argv.program
        where = os.path.join(settings.cwd, program) if os.path.dirname(program) else program
        found = shutil.which(where, path=self._env.get("PATH"))
        if not found:
            raise SetupError(f"cannot find the program {program!r}. Install it, or give its path.")
        self._program = os.path.abspath(found)
        if not os.path.isdir(settings.cwd):
            raise SetupError(f"cwd {settings.cwd} is not a folder.")

    async def run(self, /, **arguments: Any) -> str:
        settings, skip = self._settings, int(arguments.pop("skip", 0)) if self.can_go_on else 0
        argv = self._argv.fill(arguments)
        self._check_for_code(argv, arguments)
        kept = _Kept(skip, settings.output_bytes)
        child = Child()
        try:
            process = await child.start(
                kept, [self._program, *argv], self._env, settings.cwd, asyncio.subprocess.DEVNULL
            )
        except OSError as error:
            raise ToolError(f"The command could not start: {error.strerror}.") from None
        try:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(kept.exited.wait(), self._timeout)
            status = process.get_returncode()
        finally:
            child.kill()
            with contextlib.closing(process), contextlib.suppress(TimeoutError):
                await asyncio.wait_for(kept.closed.wait(), 1)
        report = self._report(kept, skip, status)
        if status not in settings.ok_status:
            raise ToolError(report)
        return report

    def _check_for_code(self, argv: list[str], arguments: dict[str, Any]) -> None:
        # A choice is the operator's own text, like the rest of argv.
        params = self._settings.params
        free = {name: one for name, one in arguments.items() if not params[name].enum}
        if files.is_batch_file(self._program):
            shells.check_for_batch_file(free)
        elif shells.joins_words([self._program, *argv]):
            shells.check_for_joined_words(free)

    def _report(self, kept: "_Kept", skip: int, status: int | None) -> str:
        encoding, shown = self._settings.encoding, bytes(kept.stdout)
        if is_cut := kept.total > skip + len(shown):
            shown = shown[: shown.rfind(b"\n") + 1] or shown
        text, unfinished, bad = _decoded(shown, encoding, is_whole=not is_cut)
        is_garbled = bad > (_SPLIT_BYTES if skip else 0)
        parts = [text]
        if is_cut:
            end = skip + len(shown) - unfinished
            onward = f", or go on with skip={end}" if self.can_go_on else ""
            parts.append(
                output.marker(f"It wrote {kept.total} bytes. Narrow the arguments{onward}.")
            )
        if kept.stderr.strip():
            errors = kept.stderr.decode(encoding, "replace")
            parts.append(f"[stderr ends with]\n{errors}")
            bad = len(errors) - len(kept.stderr.decode(encoding, "ignore"))
            is_garbled |= bad > (_SPLIT_BYTES if len(kept.stderr) == _STDERR_BYTES else 0)
        if is_garbled:
            parts.append(
                f"[Some output is not {encoding}, and is shown as \ufffd. The operator can set "
                "this command's `encoding`, for example to gb18030.]"
            )
        parts.append(
            f"[timed out after {self._timeout:g} s]"
            if status is None
            else f"[exit status {status}]"
        )
        return "\n".join(part.removesuffix("\n") for part in parts if part)


class _Kept(asyncio.SubprocessProtocol):
    """All output is read, so that the program never blocks, and a bounded part is kept."""

    def __init__(self, skip: int, budget: int) -> None:
        self.stdout, self.stderr, self.total = bytearray(), b"", 0
        self.exited, self.closed = asyncio.Event(), asyncio.Event()
        self._window = skip, skip + budget

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr = (self.stderr + data)[-_STDERR_BYTES:]
            return
        start, end = (max(edge - self.total, 0) for edge in self._window)
        self.stdout += data[start:end]
        self.total += len(data)

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


def _decoded(data: bytes, encoding: str, is_whole: bool) -> tuple[str, int, int]:
    """The text, how many bytes of an unfinished character follow, and how many places were bad."""
    decoder = codecs.getincrementaldecoder(encoding)
    replacing = decoder("replace")
    text = replacing.decode(data, final=is_whole)
    bad = len(text) - len(decoder("ignore").decode(data, final=is_whole))
    return text, len(replacing.getstate()[0]), bad
