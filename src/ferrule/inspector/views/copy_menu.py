"""A menu that copies a call as code."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from nicegui import ui

from ferrule.client.targets import Command, Remote
from ferrule.client.watched_client import WatchedClient
from ferrule.inspector.language import t
from ferrule.inspector.session import Session
from ferrule.inspector.snippets.call import Endpoint, Inexpressible, Snippet
from ferrule.inspector.snippets.command import COMMANDS, as_command
from ferrule.inspector.snippets.curl import as_curl
from ferrule.inspector.snippets.python import as_python
from ferrule.inspector.views.widgets import button
from ferrule.wire.messages import Json
from ferrule.wire.revisions import MODERN

_Writer = Callable[[Endpoint, str, Json, Any], Snippet]


def copy_menu(session: Session, method: str, params: Json | Callable[[], Json | None]) -> ui.button:
    """A "Copy as" button. `params` may be a function, which returns None to copy nothing."""

    def copy(write: _Writer) -> None:
        given = params() if callable(params) else params
        if given is None:
            return
        tool = session.find_tool(given.get("name")) if method == "tools/call" else {}
        try:
            snippet = write(_endpoint(session), method, given, tool.get("inputSchema"))
        except Inexpressible:
            ui.notify(t("This call cannot be written in that form. Copy it as Python."))
            return
        ui.clipboard.write(snippet.text + "\n")
        _announce(snippet)

    writers: dict[str, _Writer] = {}
    if method in COMMANDS:
        writers[f"ferrule {COMMANDS[method]}"] = as_command
    if isinstance(session.target, Remote):
        writers["curl"] = as_curl
    writers["Python"] = as_python
    with button(t("Copy as"), icon="content_copy") as opener, ui.menu():
        for label, write in writers.items():
            ui.menu_item(label, functools.partial(copy, write))
    return opener


def _endpoint(session: Session) -> Endpoint:
    target = session.target
    if not isinstance(target, Remote | Command):
        raise Inexpressible
    # What was agreed last holds while the server is away.
    agreed: Json = session.info or {}
    if isinstance(target, Remote) and agreed:
        target = dataclasses.replace(target, sse=agreed["transport"] == "HTTP+SSE")
    return Endpoint(
        target,
        session.auth,
        revision=agreed.get("revision") or session.revision or MODERN,
        is_pinned=bool(session.revision),
        is_logged_in=isinstance(session.client, WatchedClient) and session.client.is_logged_in,
    )


def _announce(snippet: Snippet) -> None:
    needs = [f"${name}" for name in snippet.variables] + list(snippet.placeholders)
    if needs:
        message = t("Copied without secrets. Fill in: {names}", names=", ".join(needs)[:300])
        ui.notify(message, timeout=8000)
    else:
        ui.notify(t("Copied"), timeout=1000)
