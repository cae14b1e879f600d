"""One field of a form, with the fields inside it."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from nicegui import ui
from nicegui.elements.mixins.text_element import TextElement

from ferrule.inspector.forms.fields import Field, Input, Member, Path
from ferrule.inspector.language import t
from ferrule.inspector.texts import shortened
from ferrule.inspector.views.forms import notes
from ferrule.inspector.views.forms.controls import Options, focus_in, set_text, text_box
from ferrule.inspector.views.forms.notes import path_name
from ferrule.inspector.views.widgets import box, button, icon_button, text, with_props

# Given an argument's name and its text so far, returns suggestions.
Suggest = Callable[[str, str], Awaitable[list[str]]]

_PAUSE_SECONDS = 0.15
_MOST_SUGGESTIONS = 20
_MOST_FIELDS = 200


@dataclass
class Hooks:
    """What all fields of one form share.

    `room` is how many more fields may be drawn until the user acts again. Past that, an object or
    an array stays closed, so that a large value cannot freeze the page.
    """

    edited: Callable[[], None]
    suggest: Suggest | None = None
    room: int = _MOST_FIELDS

    def make_room(self) -> None:
        """The user has acted."""
        self.room = _MOST_FIELDS


class FieldView:
    """A row with a name, an input, and the choice of how to send it: a type, null, or not at all.

    Args:
        member: For an object's member whose key the user types.
        remove: For an array's item, or such a member.
    """

    def __init__(
        self,
        field: Field,
        path: Path,
        hooks: Hooks,
        *,
        is_required: bool = False,
        member: Member | None = None,
        remove: Callable[[], None] | None = None,
    ) -> None:
        self._field, self._path, self._hooks = field, path, hooks
        self._name = path_name(path) or "$"
        self._is_required = is_required
        self._requests = 0
        labels: dict[int | None, str] = {None: t("not sent")} if field.may_be_absent else {}
        labels.update(enumerate(notes.shape_names(field)))
        with with_props(box("f-field"), data_field=self._name) as self.element:
            self._label = self._draw_name(member)
            self._control = box("f-field-control")
            with box("f-field-mode"):
                hint = t("How to send {name}", name=self._name)
                self._mode = Options(labels, field.selected, hint, self._choose)
                if remove:
                    icon_button("close", t("Remove {name}", name=self._name), remove)
            self._notes = box("f-field-notes")
            self._parts = box("f-field-parts")
        self._draw()

    @property
    def entry(self) -> ui.element:
        """The part in which the user begins to type."""
        has_parts = self._label and self._field.input.shape.kind in ("object", "array")
        return self._parts if has_parts else self.element

    def _draw_name(self, member: Member | None) -> ui.element | None:
        with box("f-field-name"):
            if member:
                hint = t("Key of {name}", name=self._name)
                key_box = text_box(member.key, hint, functools.partial(self._rename, member))
                with_props(key_box, placeholder=t("key"))
                return None
            step = self._path[-1] if self._path else "$"
            label = text(path_name((step,)), tag="label")
            if self._is_required:
                with_props(text("*", "f-error"), title=t("Required"))
            return label

    def _draw(self) -> None:
        field = self._field
        shape = field.input.shape
        with self._notes.clear():
            self._draw_notes()
        self._parts.clear()
        with self._control.clear():
            if shape.choices:
                control = self._draw_choices()
            elif shape.kind in ("object", "array", "null"):
                control = self._draw_summary()
            else:
                control = self._draw_text_box()
        if self._label:
            self._label.props["for"] = control.html_id
        if shape.kind in ("object", "array") and field.selected is not None:
            with self._parts:
                self._draw_parts()

    def _draw_parts(self) -> None:
        if self._hooks.room > 0:
            PartsView(self._field.input, self._path, self._hooks)
            return
        with box("f-field-actions"):
            button(t("Show what is inside"), self._unfold, icon="unfold_more").props("flat")

    def _unfold(self) -> None:
        with self.element:  # The button's own place is about to go.
            self._hooks.make_room()
            self._draw()
            focus_in(self._parts)

    def _draw_notes(self) -> None:
        self._suggestions = box("f-suggestions")
        with_props(self._suggestions, role="group", aria_label=t("Suggestions"))
        if not self._field.may_be_absent:
            return  # The same words under each item would be noise.
        about = notes.description(self._field, str(self._path[-1]))
        if about:
            text(about, "f-prose")
        text(notes.limits(self._field), "f-field-limits")

    def _draw_choices(self) -> ui.element:
        field = self._field
        labels: dict[int | None, str] = {None: t("Not sent")} if field.may_be_absent else {}
        labels.update(enumerate(shortened(label, 200) for _, label in field.input.shape.choices))
        selected = None if field.selected is None else field.input.choice
        element: ui.element = Options(labels, selected, self._name, self._pick).element
        return element.props("aria-required=true" if self._is_required else "")

    def _draw_summary(self) -> ui.element:
        field = self._field
        kind = field.input.shape.kind
        if field.selected is None:
            first = functools.partial(self._open, field.shapes.index(field.input.shape))
            opener = text(t("Not sent. Click to fill in."), "f-input f-field-opener", "button")
            with_props(opener, aria_label=t("Fill in {name}", name=self._name))
            return opener.on("click", first, [])
        return text({"object": "{ }", "array": "[ ]", "null": "null"}[kind], "f-field-summary")

    def _draw_text_box(self) -> ui.element:
        content = "" if self._field.selected is None else self._field.input.text
        self._box = text_box(content, self._name, self._type)
        with_props(self._box, aria_required=self._is_required)
        self._show_presence()
        if self._hooks.suggest and len(self._path) == 1:
            self._box.on("focus", lambda: self._suggest(self._box), [])
            self._box.on("input", lambda: self._suggest(self._box), [])
        return self._box

    def _show_presence(self) -> None:
        """An empty box must say which kind of nothing it sends."""
        field = self._field
        if field.selected is None:
            placeholder = t("Not sent")
        elif field.input.shape.kind == "string":
            placeholder = t('"" (empty string)')
        else:
            placeholder = ""
        with_props(self._box, placeholder=placeholder, data_absent=field.selected is None)

    def _type(self, content: str) -> None:
        self._field.input.text = content
        self._field.edited()
        self._mode.show(self._field.selected)
        self._show_presence()
        self._hooks.edited()

    def _pick(self, index: int | None) -> None:
        if index is None:
            self._field.select(None)
        else:
            self._field.input.choice = index
            self._field.edited()
        self._mode.show(self._field.selected)
        self._hooks.edited()

    def _choose(self, index: int | None) -> None:
        self._field.choose(index)
        self._hooks.make_room()
        self._draw()
        self._hooks.edited()

    def _open(self, index: int) -> None:
        with self.element:  # The button's own place is about to go.
            self._mode.show(index)
            self._choose(index)
            focus_in(self.entry)

    def _rename(self, member: Member, key: str) -> None:
        member.key = key
        self._hooks.edited()

    async def _suggest(self, target: TextElement) -> None:
        assert self._hooks.suggest
        self._requests += 1
        request = self._requests
        await asyncio.sleep(_PAUSE_SECONDS)
        if request != self._requests:
            return
        values = await self._hooks.suggest(self._name, target.text)
        if request != self._requests or target.is_deleted:
            return
        with self._suggestions.clear():
            for value in values[:_MOST_SUGGESTIONS]:
                if value != target.text:
                    choice = text(shortened(value, 80), "f-suggestion", "button")
                    choice.on("click", functools.partial(set_text, target, value), [])
            if len(values) > _MOST_SUGGESTIONS:
                text(t("Keep typing to see the others."))


class PartsView:
    """The fields of an object, or the items of an array."""

    def __init__(self, entered: Input, path: Path, hooks: Hooks) -> None:
        self._input, self._path, self._hooks = entered, path, hooks
        required = entered.shape.required
        hooks.room -= len(entered.properties) + len(entered.items) + len(entered.members)
        for name, field in entered.properties.items():
            FieldView(field, (*path, name), hooks, is_required=name in required)
        self._rows = box("f-field-rows")
        self._draw_rows()
        self._actions = box("f-field-actions")
        name = path_name(path)
        with self._actions:
            if entered.shape.kind == "array":
                adder = button(t("Add item"), self._add, icon="add").props("flat")
                with_props(adder, aria_label=t("Add item to {name}", name=name))
            elif entered.takes_other_keys:
                adder = button(t("Add key"), self._add, icon="add").props("flat")
                with_props(adder, aria_label=t("Add key to {name}", name=name) if name else None)

    def _draw_rows(self) -> None:
        self._rows.clear()
        for index in range(len(self._input.items or self._input.members)):
            self._draw_row(index)

    def _draw_row(self, index: int) -> FieldView:
        member = self._input.members[index] if self._input.members else None
        field = member.field if member else self._input.items[index]
        remove = functools.partial(self._remove, index)
        with self._rows:
            return FieldView(field, (*self._path, index), self._hooks, member=member, remove=remove)

    def _add(self) -> None:
        entered = self._input
        field = entered.add_item() if entered.shape.kind == "array" else entered.add_member()
        field.input.prefill()
        self._hooks.make_room()
        row = self._draw_row(len(entered.items or entered.members) - 1)
        focus_in(row.entry)
        self._hooks.edited()

    def _remove(self, index: int) -> None:
        with self._actions:  # The button's own place is about to go.
            del (self._input.items or self._input.members)[index]
            self._hooks.make_room()
            self._draw_rows()
            focus_in(self._actions)
            self._hooks.edited()
