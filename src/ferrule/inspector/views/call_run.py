"""One run: its state, progress, task and logs, and then its result."""

from nicegui import ui

from ferrule.inspector.language import t
from ferrule.inspector.questions import pages_to_open
from ferrule.inspector.run import Progress, Run
from ferrule.inspector.session import Session
from ferrule.inspector.views.app import app_view
from ferrule.inspector.views.figures import duration_text
from ferrule.inspector.views.logs import LogsView
from ferrule.inspector.views.marks import status_badge
from ferrule.inspector.views.questions import page_link, page_request
from ferrule.inspector.views.result import result_view
from ferrule.inspector.views.save_button import save_button
from ferrule.inspector.views.widgets import (
    Tone,
    badge,
    box,
    button,
    copy_button,
    follow,
    text,
    with_props,
)

_TASK_TONES: dict[str, Tone] = {"completed": "ok", "failed": "error", "input_required": "warn"}


def run_view(session: Session, run: Run) -> None:
    """Follows the run to its end. Only the parts that change are drawn again."""
    with box("f-run", "section") as section:
        view = _RunView(session, run, section)
        view.update()
        if run.is_running:
            follow(session.runs.changed, view.update, seconds=0.1)


class _RunView:
    def __init__(self, session: Session, run: Run, section: ui.element) -> None:
        self._session, self._run, self._section = session, run, section
        self._shown: dict[str, object] = {}
        self._head = box("f-row f-run-head").props("role=status")
        self._task = box("f-row f-call-note f-run-task")
        self._progress = box("f-row f-call-note f-run-progress")
        self._logs = LogsView(run.logs)
        with box("f-run-outcome"):
            app_view(session, run)
            self._result = box("f-column")

    def update(self) -> None:
        run = self._run
        is_asking = any(run in question.runs for question in self._session.runs.questions)
        task = (run.task_id, run.task_status, run.task_message, is_asking)
        if self._is_new("head", (run.status, is_asking, run.task_id is None)):
            with self._head.clear():
                self._draw_head(is_asking)
        if self._is_new("task", task) and run.task_id:
            with self._task.clear():
                self._draw_task(run.task_id, is_asking)
        if self._is_new("progress", (run.progress, run.status)):
            with self._progress.clear():
                if run.progress and run.status != "ok":
                    _draw_progress(run.progress)
        self._logs.update()
        if self._is_new("status", run.status):
            self._section.props["data-status"] = run.status
            if not run.is_running:
                with self._result:
                    _draw_pages(run)
                    result_view(self._session, run)

    def _is_new(self, part: str, state: object) -> bool:
        is_new = part not in self._shown or self._shown[part] != state
        self._shown[part] = state
        return is_new

    def _draw_head(self, is_asking: bool) -> None:
        run = self._run
        text(t("Run #{number}", number=run.number), "f-heading", "h3")
        if run.is_running:
            box("f-spinner")
            text(t("Waiting for your answer") if is_asking else t("Waiting for the server"))
            button(t("Cancel the task") if run.task_id else t("Cancel"), run.cancel, icon="stop")
            return
        status_badge(run.status)
        text(duration_text((run.seconds or 0) * 1000), "f-muted")
        box("f-grow")
        save_button(self._session.saved, run)

    def _draw_task(self, task_id: str, is_asking: bool) -> None:
        status = self._run.task_status or ""
        text(t("Task"), "f-muted")
        text(task_id[:200], "f-mono f-clip")
        copy_button(task_id, t("Copy the task's id"))
        if is_asking and status == "working":  # The client polls by itself, and tells us no status.
            status = "input_required"
        badge(status, _TASK_TONES.get(status, "muted"))
        text(self._run.task_message or "", "f-muted f-prose")


def _draw_progress(progress: Progress) -> None:
    done, total = progress.done, progress.total
    if total and total > 0:
        percent = 100 if done >= total else round(100 * (max(done, 0) / total))
        with with_props(box("f-progress"), role="progressbar", aria_valuenow=percent):
            box().style(f"width: {percent}%")
        text(f"{_number(done)} / {_number(total)}", "f-mono")
    elif done:
        text(_number(done), "f-mono")
    text(progress.message or "", "f-muted f-prose")


def _number(value: float) -> str:
    return str(round(value, 3)).removesuffix(".0")[:30]


def _draw_pages(run: Run) -> None:
    for params in pages_to_open(run.error):
        with box("f-column f-card f-run-page"):
            url = page_request(params)
            if url:
                with box("f-row"):
                    page_link(t("Open the page"), url)
                    text(t("When you are done there, run the call again."), "f-muted")
