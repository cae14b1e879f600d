"""A form, as fields or as JSON text, with warnings about its value."""

from typing import Any

from nicegui import Event, ui

from ferrule.inspector.forms.fields import ABSENT, Path, unreadable_parts
from ferrule.inspector.forms.form import Form
from ferrule.inspector.forms.problems import problems
from ferrule.inspector.language import t
from ferrule.inspector.views.forms import notes
from ferrule.inspector.views.forms.controls import text_box
from ferrule.inspector.views.forms.field import FieldView, Hooks, PartsView, Suggest
from ferrule.inspector.views.widgets import box, follow, icon_button, text, with_props


class FormView:
    """Shows a form. `changed` is fired after each edit, and tells of edits made elsewhere."""

    def __init__(
        self, form: Form, heading: str, changed: Event[[]], suggest: Suggest | None = None
    ) -> None:
        self._form = form
        self._changed = changed
        self._hooks = Hooks(self._edited, suggest)
        self._is_checked = bool(form.revision)
        self._messages_shown: list[tuple[str, Path, str]] = []
        with box("f-form"):
            with box("f-row"):
                text(heading, "f-heading f-grow", "h3")
                with box("f-switch").props("role=group"):
                    self._fields_button = self._mode_button(t("Form"), is_raw=False)
                    self._raw_button = self._mode_button("JSON", is_raw=True)
                icon_button("restart_alt", t("Clear the form"), self._reset)
            self._body = box("f-form-body")
            self._messages = box("f-form-messages").props("role=status")
            self._draw()
            follow(changed, self._refresh, seconds=0.15)

    def submit(self) -> Any:
        """The value to send, or ABSENT if a part is unreadable. Breaking the schema is allowed."""
        self._is_checked = True
        self._refresh()
        value = self._form.value()
        if unreadable_parts(value):
            self._reveal_error()
            return ABSENT
        return value

    def _reveal_error(self) -> None:
        ui.notify(t("First correct the error below the form."))
        messages = f"getHtmlElement({self._messages.id})"
        ui.run_javascript(f"setTimeout(() => {messages}?.scrollIntoView({{block: 'nearest'}}))")

    def _mode_button(self, label: str, is_raw: bool) -> ui.element:
        return text(label, tag="button").on("click", lambda: self._use_raw(is_raw), [])

    def _draw(self) -> None:
        form = self._form
        self._revision = form.revision
        with_props(self._fields_button, aria_pressed=form.raw is None)
        with_props(self._raw_button, aria_pressed=form.raw is not None)
        root = form.root.input
        self._hooks.make_room()
        with self._body.clear():
            if form.raw is not None:
                text_box(form.raw, t("The whole value as JSON"), self._type).classes("f-raw")
            elif root.shape.kind != "object" or len(form.root.shapes) > 2:
                FieldView(form.root, (), self._hooks)
            elif root.properties or root.members or root.takes_other_keys:
                PartsView(root, (), self._hooks)
            else:
                text(t("There is nothing to fill in."), "f-muted")
        self._show_messages()

    def _refresh(self) -> None:
        if self._revision != self._form.revision:
            self._is_checked = True
            self._draw()
        else:
            self._show_messages()

    def _show_messages(self) -> None:
        value = self._form.value()
        found = [("error", at, notes.problem_with(part)) for at, part in unreadable_parts(value)]
        if not found and self._is_checked:
            found = [("warn", at, message) for at, message in problems(value, self._form.schema)]
        self._mark_fields({notes.path_name(path): tone for tone, path, _ in found})
        if found == self._messages_shown:
            return
        self._messages_shown = found
        with self._messages.clear():
            for tone, path, message in found[:5]:
                with box(f"f-form-message f-{tone}"):
                    if path:
                        text(notes.path_name(path), tag="code")
                    text(message)
            if found and found[0][0] == "warn":
                text(t("This does not fit the schema. You can still send it."), "f-muted")

    def _mark_fields(self, tones: dict[str, str]) -> None:
        """A message may be far below its field, so the field takes the message's colour."""
        for element in self._body.descendants():
            if "data-field" in element.props:
                tone = tones.get(element.props["data-field"])
                if element.props.get("data-problem") != tone:
                    element.props["data-problem"] = tone

    def _edited(self) -> None:
        is_current = self._revision == self._form.revision
        self._form.revision += 1
        if is_current:
            self._revision = self._form.revision
        self._is_checked = True
        self._changed.emit()

    def _type(self, content: str) -> None:
        self._form.raw = content
        self._edited()

    def _use_raw(self, is_raw: bool) -> None:
        if not self._form.use_raw(is_raw):
            self._reveal_error()
        self._refresh()
        self._changed.emit()

    def _reset(self) -> None:
        self._form.reset()
        self._is_checked = False
        self._draw()
        self._changed.emit()
