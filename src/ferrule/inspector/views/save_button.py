"""Saving a run under a name."""

from nicegui import context, ui

from ferrule.core.errors import SetupError
from ferrule.inspector.language import t
from ferrule.inspector.run import Run
from ferrule.inspector.saved import SavedCalls
from ferrule.inspector.texts import shortened
from ferrule.inspector.views.dialogs import dialog
from ferrule.inspector.views.widgets import box, button, text, with_props

# An input method uses Enter to choose a word.
_ON_ENTER = "(event) => { if (!event.isComposing) emit(event.target.value); }"


def save_button(saved: SavedCalls, run: Run) -> None:
    """A button that saves the run. A run that got no reply has none."""

    async def ask() -> None:
        # The run's view may be replaced while the dialog is open.
        with context.client.content:
            await saved.refresh()
            _SaveDialog(saved, run)

    if run.reply is not None:
        button(t("Save"), ask, icon="bookmark_border")


class _SaveDialog:
    def __init__(self, saved: SavedCalls, run: Run) -> None:
        self._saved, self._run = saved, run
        self._may_replace: str | None = None
        with dialog(t("Save run #{number}", number=run.number)) as self._dialog:
            text(t("The request and its result go into this file, as a test:"), "f-muted", "p")
            text(str(saved.suite.path), "f-mono f-prose", "p")
            with box("f-column f-dialog-field"):
                text(t("Name of the call"), "f-heading")
                self._name = ui.input(value=self._free_name()).props("autofocus maxlength=200")
            with_props(self._name, aria_label=t("Name of the call"))
            self._name.on("focus", js_handler="(event) => event.target.select?.()")
            self._name.on("keydown.enter", lambda one: self._save(one.args), js_handler=_ON_ENTER)
            self._message = text("", "f-error f-prose", "p").props("role=alert")
            advice = t("Passwords and tokens are left out. Read the file before you commit it.")
            text(advice, "f-muted", "p")
            with box("f-row f-dialog-actions"):
                button(t("Cancel"), self._dialog.close)
                button(t("Save"), lambda: self._save(self._name.value), primary=True)
        self._dialog.open()

    def _is_taken(self, name: str) -> bool:
        return self._saved.document is not None and name in self._saved.document.calls

    def _free_name(self) -> str:
        stem = name = shortened(self._run.name, 100)
        number = 1
        while self._is_taken(name):
            number += 1
            name = f"{stem} {number}"
        return name

    async def _save(self, typed: object) -> None:
        name = str(typed or "").strip()
        if not name:
            self._message.text = t("Give the call a name.")
            return
        if self._is_taken(name) and name != self._may_replace:
            self._may_replace = name
            self._message.text = t("A saved call has this name. Save again to replace it.")
            return
        try:
            variables = await self._saved.save(name, self._run, replace=name == self._may_replace)
        except SetupError as error:
            self._message.text = shortened(error, 1000)
            return
        if variables:
            names = shortened(", ".join(variables), 300)
            ui.notify(
                t("Saved without secrets. To replay it later, set {names}", names=names),
                timeout=8000,
            )
        else:
            ui.notify(t("Saved. It is in the History tab."), timeout=2000)
        self._dialog.close()
