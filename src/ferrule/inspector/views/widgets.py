"""Small widgets that all views share."""

import asyncio
import weakref
from collections.abc import Callable
from typing import Any, Literal

from nicegui import Client, Event, background_tasks, context, ui
from nicegui.elements.mixins.text_element import TextElement

from ferrule.inspector.language import t

Tone = Literal["muted", "accent", "ok", "warn", "error"]

_tab_switches: weakref.WeakKeyDictionary[Client, Callable[[str], None]] = (
    weakref.WeakKeyDictionary()
)
_followers: dict[Client, set["_Follower"]] = {}


def box(classes: str = "", tag: str = "div") -> ui.element:
    """A plain container. base.css has `f-row`, `f-column`, `f-toolbar`, `f-card` and `f-scroll`."""
    return ui.element(tag).classes(classes)


def text(content: str, classes: str = "", tag: str = "span") -> TextElement:
    """Text in any HTML element. It is never read as markup."""
    return TextElement(tag=tag, text=content).classes(classes)


def with_props(element: Any, **props: Any) -> Any:
    """Set props to values that are not parsed. `aria_label` sets `aria-label`."""
    element.props.update({name.replace("_", "-"): value for name, value in props.items()})
    return element


def badge(content: str, tone: Tone = "muted", hint: str | None = None) -> TextElement:
    """A short label. `hint` appears when the pointer rests on it."""
    element = text(content, f"f-badge f-{tone}")
    if hint:
        element.props["title"] = hint
    return element


def button(
    label: str,
    on_click: Callable[..., Any] | None = None,
    *,
    icon: str | None = None,
    primary: bool = False,
) -> ui.button:
    """A button with a label. `icon` is the name of a Material icon."""
    element = ui.button(label, on_click=on_click, icon=icon, color=None)
    return element.classes("f-primary" if primary else "")


def icon_button(icon: str, label: str, on_click: Callable[..., Any] | None = None) -> ui.button:
    """A button that shows only an icon. `label` is its hint, and its name for a screen reader."""
    element = ui.button(on_click=on_click, icon=icon, color=None).props("flat")
    with_props(element, aria_label=label, title=label)
    return element.classes("f-icon-button")


def copy_button(content: str | Callable[[], str], label: str | None = None) -> ui.button:
    """A button that copies a text, or what a function returns at the click."""
    return icon_button(
        "content_copy",
        label or t("Copy"),
        lambda: copy(content() if callable(content) else content),
    )


def copy(content: str) -> None:
    """Put a text on the clipboard, and say so."""
    ui.clipboard.write(content)
    ui.notify(t("Copied"), timeout=1000)


def section(title: str) -> ui.element:
    """A heading, and a container for what belongs under it."""
    with box("f-column", "section") as element:
        text(title, "f-heading", "h3")
    return element


def disclosure(title: str, build: Callable[[], object], is_open: bool = False) -> ui.element:
    """A part that the user opens. `build` makes its content when that first happens."""
    with box("f-disclosure", "details") as details:
        text(title, tag="summary")
        content = box()

    def fill() -> None:
        if not content.default_slot.children:
            with content:
                build()

    if is_open:
        details.props("open")
        fill()
    return details.on("toggle", fill, [])


def empty_state(title: str, advice: str = "", icon: str = "inbox") -> ui.element:
    """Says that nothing is here, and what to do. Use it in `with` to add a button."""
    with box("f-state") as state:
        ui.icon(icon)
        _state_texts(title, advice)
    return state


def waiting_state(title: str, advice: str = "") -> ui.element:
    """Says what is being waited for."""
    with box("f-state").props("role=status") as state:
        box("f-spinner")
        _state_texts(title, advice)
    return state


def failed_state(title: str, advice: str = "") -> ui.element:
    """Says what went wrong, and how to fix it."""
    with box("f-state f-failed").props("role=alert") as state:
        ui.icon("error_outline")
        _state_texts(title, advice)
    return state


def follow(event: Event[[]], update: Callable[[], object], seconds: float = 0.05) -> None:
    """Call `update` after `event`, for as long as the current container exists.

    It is called in that container, and at most once in `seconds`.
    """
    client = context.client
    if client not in _followers:
        _followers[client] = set()
        client.on_delete(_stop_followers)
    followers = _followers[client]
    for old in [one for one in followers if one.container.is_deleted]:
        old.stop()
        followers.remove(old)
    followers.add(_Follower(event, update, seconds))


class _Follower:
    def __init__(self, event: Event[[]], update: Callable[[], object], seconds: float) -> None:
        self._slot = context.slot
        self.container = self._slot.parent
        self._event, self._update, self._seconds = event, update, seconds
        self._is_due = False
        # NiceGUI would keep each callback, and the result that it shows, until the page closes.
        event.subscribe(self._on_event, expect_args=False, unsubscribe_on_delete=False)

    def stop(self) -> None:
        self._event.unsubscribe(self._on_event)

    def _on_event(self) -> None:
        if not self._is_due and not self.container.is_deleted:
            self._is_due = True
            background_tasks.create(self._update_soon(), name="follow")

    async def _update_soon(self) -> None:
        await asyncio.sleep(self._seconds)
        self._is_due = False
        if not self.container.is_deleted:
            with self._slot:
                self._update()


def _stop_followers(client: Client) -> None:
    for follower in _followers.pop(client):
        follower.stop()


def show_tab(name: str) -> None:
    """Show the tab `explore`, `traffic` or `history` on the current page."""
    _tab_switches[context.client](name)


def on_show_tab(switch: Callable[[str], None]) -> None:
    """Name the function that `show_tab` calls for the current page."""
    _tab_switches[context.client] = switch


def _state_texts(title: str, advice: str) -> None:
    text(title, "f-state-title", "div")
    if advice:
        text(advice, "f-state-advice", "div")
