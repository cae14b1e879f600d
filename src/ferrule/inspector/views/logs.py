"""A server's log messages, as they come."""

import itertools

from ferrule.inspector.language import t
from ferrule.inspector.run import MOST_LOGS, Log, Logs
from ferrule.inspector.views.widgets import box, text

_TONES = {"debug": "muted", "info": "accent", "notice": "accent", "warning": "warn"}


class LogsView:
    """Hidden while there is no message. `update` draws only the new ones."""

    def __init__(self, logs: Logs) -> None:
        self._logs = logs
        self._count = 0
        with box("f-logs", "details").props("open") as self._element:
            self._title = text("", tag="summary")
            with box("f-code f-log-scroll").props("tabindex=0"):
                self._rows = box()
        self.update()

    def update(self) -> None:
        """Add the messages that have come, and drop the oldest."""
        count, latest = self._logs.count, self._logs.latest
        self._element.set_visibility(count > 0)
        if count == self._count:
            return
        new = min(count - self._count, len(latest))
        self._count = count
        if new == MOST_LOGS:
            self._rows.clear()
        with self._rows:
            for log in itertools.islice(latest, len(latest) - new, None):
                _draw(log)
        for row in list(self._rows)[:-MOST_LOGS]:
            row.delete()
        if count > MOST_LOGS:
            self._title.text = t("Logs: the last {shown} of {count}", shown=MOST_LOGS, count=count)
        else:
            self._title.text = t("Logs: {count}", count=count)


def _draw(log: Log) -> None:
    with box("f-log"):
        text(log.level, f"f-{_TONES.get(log.level, 'error')}")
        if log.logger:
            text(log.logger, "f-muted")
        text(log.text, "f-prose")
