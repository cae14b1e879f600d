"""A JSON value as a tree. The browser gets only the rows that are open."""

from typing import Any

from nicegui import ui
from nicegui.events import GenericEventArguments

from ferrule.inspector.downloads import Download, as_text
from ferrule.inspector.language import t
from ferrule.inspector.outline import Outline
from ferrule.inspector.views.download_route import DownloadOwner


def json_tree(value: Any, closed_key: str | None = None) -> ui.element:
    """Show a JSON value of any size. Arrow keys move and open, and C copies a value.

    Members with the key `closed_key` begin closed.
    """
    return _JsonTree(value, closed_key)


class _JsonTree(DownloadOwner, component="json_tree.js"):
    def __init__(self, value: Any, closed_key: str | None) -> None:
        super().__init__()
        self._outline = Outline(value)
        if closed_key:
            for row in self._outline.rows():
                if row["name"] == closed_key and row.get("open"):
                    self._outline.toggle(row["id"])
        self.props["rows"] = self._outline.rows()
        self.props["words"] = {
            "tree": t("JSON tree. Arrow keys move, and C copies a value."),
            "copy": t("Copy value"),
            "copied": t("Value copied"),
            "failed": t("The browser refused to copy"),
        }
        self.on("toggle", self._toggle)
        self.on("take", self._copy)

    def _toggle(self, event: GenericEventArguments) -> None:
        self._outline.toggle(str(event.args))
        self.props["rows"] = self._outline.rows()

    def _copy(self, event: GenericEventArguments) -> None:
        node = self._outline.find(str(event.args))
        if node:
            self.withdraw()
            url = self.offer(Download("value.txt", lambda: as_text(node.content())))
            self.run_method("copyFrom", url, node.id)
