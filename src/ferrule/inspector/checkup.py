"""The doctor's findings about a session's server."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from ferrule.doctor.checks import Doctor, check_tools
from ferrule.doctor.report import Finding, Report
from ferrule.wire.messages import Json

log = logging.getLogger("ferrule.inspector")


class Checkup:
    """Runs the doctor in the background, and keeps its report in step with the list of tools.

    Attributes:
        report: The latest report, or None while there is none.
    """

    def __init__(self, new_doctor: Callable[[], Doctor], changed: Callable[[], None]) -> None:
        self.report: Report | None = None
        self._new_doctor = new_doctor
        self._changed = changed
        self._task: asyncio.Task[None] | None = None
        self._names: set[str] = set()
        self._first_tools: tuple[list[Json], bool] | None = None
        self._new_tools: tuple[list[Json], bool] | None = None

    @property
    def is_running(self) -> bool:
        """Whether a newer report is on its way."""
        return self._task is not None and not self._task.done()

    async def restart(self, listed: Sequence[Json] | None = None, is_legacy: bool = False) -> None:
        """Forget the report, and examine the server again. `listed` are its tools, if it runs."""
        await self.stop()
        self.report = None
        self._names = {str(tool.get("name")) for tool in listed or ()}
        self._first_tools = None if listed is None else (list(listed), is_legacy)
        self._new_tools = None
        self._start(self._new_doctor())

    def update_tools(self, listed: Sequence[Json], is_legacy: bool) -> None:
        """Judge a changed list. The doctor's own copy of a stdio server would not have it."""
        self._new_tools = list(listed), is_legacy
        if not self.is_running:
            self._start(None)

    async def stop(self) -> None:
        """End the examination, and any subprocess of it."""
        if self._task:
            if not self._task.cancelling():
                self._task.cancel()
            await asyncio.wait([self._task])

    def _start(self, doctor: Doctor | None) -> None:
        self._task = asyncio.create_task(self._examine(doctor))
        self._task.add_done_callback(lambda task: self._changed())

    async def _examine(self, doctor: Doctor | None) -> None:
        try:
            if doctor:
                self.report = await doctor.run()
                crashes = [one for one in self.report.findings if one.code == "crash"]
                if crashes and self._first_tools:
                    self.report = _single_copy(crashes[0])
                    self._new_tools = self._new_tools or self._first_tools
            while self.report and self._new_tools:
                (listed, is_legacy), self._new_tools = self._new_tools, None
                found = await check_tools(listed, {}, is_legacy)
                self.report = self._with_tools(self.report, listed, *found)
        except Exception as error:
            log.warning("The doctor could not examine this server: %r", error)

    def _with_tools(
        self, report: Report, listed: list[Json], summary: str, findings: list[Finding]
    ) -> Report:
        names = {str(tool.get("name")) for tool in listed}
        outdated, self._names = self._names | names, names
        kept = [one for one in report.findings if one.tool not in outdated and one.code != "tokens"]
        return Report(report.steps | {"tools": summary}, kept + findings)


def _single_copy(crash: Finding) -> Report:
    """The server runs, so it is no fault that the doctor's own copy did not."""
    problem = f"The doctor started a second copy, which failed. {crash.problem}"
    fix = "If the server holds a port or a lock, stop the inspector and run ferrule doctor."
    return Report({"reach": problem}, [Finding("reach", "crash", "server", problem, fix, "advice")])
