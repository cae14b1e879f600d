"""What can be done with a request, whether it is a past run or a saved call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nicegui import ui

from ferrule.core.errors import SetupError
from ferrule.inspector import drafts
from ferrule.inspector.catalog import Entry
from ferrule.inspector.language import t
from ferrule.inspector.session import Session
from ferrule.inspector.texts import shortened
from ferrule.inspector.views.dialogs import confirm
from ferrule.inspector.views.history.rows import call_summary
from ferrule.inspector.views.widgets import show_tab
from ferrule.replay.suite import needs_consent
from ferrule.wire.messages import Json

_MOST_NAMED = 200


@dataclass(frozen=True)
class Actions:
    """The actions of one page.

    Attributes:
        panel: Holds the dialogs, because the view that opens one may be replaced meanwhile.
        show_entry: Selects an item in the Explore tab.
    """

    session: Session
    panel: ui.element
    show_entry: Callable[[Entry], None]

    async def may_repeat(self, requests: Sequence[tuple[str, Json]]) -> bool:
        """Ask the user, if one of these methods and parameters may change something."""
        tools = self.session.tools
        risky = [params for method, params in requests if needs_consent(method, params, tools)]
        if not risky:
            return True
        details = [call_summary(params) for params in risky[:_MOST_NAMED]]
        if len(risky) > _MOST_NAMED:
            details.append(f"… +{len(risky) - _MOST_NAMED}")
        explanation = t("The server does not list these as read-only. They may change data again.")
        with self.panel:
            return await confirm(
                t("Repeat these calls?"), explanation, "\n".join(details), t("Run")
            )

    async def run_saved(self, names: Sequence[str] | None = None) -> None:
        """Run some saved calls, or all of them."""
        saved = self.session.saved
        with self.panel:
            await saved.refresh()
            document = saved.document
            if document is None:
                return
            chosen = [name for name in names or document.calls if name in document.calls]
            calls = [document.calls[name] for name in chosen]
            if await self.may_repeat([(call.method, call.params) for call in calls]):
                try:
                    saved.start(document, chosen)
                except SetupError as error:
                    report(error)

    def edit(self, method: str, params: Json) -> None:
        """Put a request into its item's form, and show that form."""
        entries = list(self.session.catalog.entries.values())
        for kind in ("tool", "prompt", "resource", "template"):
            if drafts.METHODS[kind] != method:
                continue
            candidates = [entry for entry in entries if entry.kind == kind]
            item = self.session.drafts.load(kind, (entry.item for entry in candidates), params)
            if item is not None:
                self.show_entry(next(entry for entry in candidates if entry.item is item))
                show_tab("explore")
                return
        ui.notify(t("The server no longer lists this."))


def report(error: SetupError) -> None:
    """Say why an action failed."""
    ui.notify(shortened(error, 1000), timeout=10_000, close_button=t("Close"), multi_line=True)
