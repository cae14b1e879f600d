"""The frame that holds an App, and the way for its messages between the browser and its host."""

import asyncio
import json
from collections.abc import Callable

from nicegui import app, context, ui
from nicegui.events import GenericEventArguments

from ferrule.inspector.apps.host import MOST_HEIGHT, AppHost
from ferrule.inspector.apps.page import Page
from ferrule.inspector.apps.server_calls import ServerCalls
from ferrule.inspector.language import t
from ferrule.inspector.run import Run
from ferrule.inspector.views.widgets import box, with_props
from ferrule.wire.messages import Json


class AppFrame(ui.element, component="app_frame.js"):
    """Deleting it begins the App's teardown. `changed` is called when `host` has news."""

    def __init__(
        self, tool: Json, run: Run, page: Page, calls: ServerCalls, changed: Callable[[], None]
    ) -> None:
        super().__init__()
        self._changed = changed
        self.host = AppHost(tool, run, page, calls, self._send, self._on_change)
        # Messages go through an element at the page's root, which stays until the teardown is over.
        with context.client.content:
            self._channel = box().props("hidden")
        self._channel.on("fromapp", self._receive, ["detail"])
        self.on("context", lambda event: self.host.set_context(event.args))
        with_props(
            self,
            url=app.state.sandbox.url,
            channel=self._channel.html_id,
            label=t("MCP App"),
            height=self.host.height,
            max_height=MOST_HEIGHT,
        )

    def _receive(self, event: GenericEventArguments) -> None:
        self.host.receive(event.args["detail"])

    def _send(self, message: str) -> None:
        if not self._channel.is_deleted:
            event = f'new CustomEvent("toapp", {{detail: {json.dumps(message)}}})'
            self._channel.client.run_javascript(
                f'document.getElementById("{self._channel.html_id}")?.dispatchEvent({event})'
            )

    def _on_change(self) -> None:
        if self.host.state == "closed" and not self._channel.is_deleted:
            self._channel.delete()
        self._changed()

    def _handle_delete(self) -> None:
        # Later, because this element may be one of many that are being removed from their page.
        asyncio.get_running_loop().call_soon(self.host.close, "The user left the App.")
        super()._handle_delete()
