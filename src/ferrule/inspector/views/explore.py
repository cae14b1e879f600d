"""The Explore tab: what a server offers, beside the item that is selected."""

from collections.abc import Callable

from ferrule.inspector.catalog import Entry
from ferrule.inspector.session import Session
from ferrule.inspector.views.connection import connection_banner, connection_view
from ferrule.inspector.views.explore_detail import ItemView
from ferrule.inspector.views.explore_list import Sidebar
from ferrule.inspector.views.explore_server import server_view
from ferrule.inspector.views.widgets import box, follow


def explore_view(session: Session) -> Callable[[Entry], None]:
    """The list and the detail, or the state of a connection that has not yet been made.

    Returns a function that selects an entry.
    """
    view = _Explore(session)
    follow(session.changed, view.update)
    return view.show


class _Explore:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._item: ItemView | None = None
        self._notice = box("f-notice")
        with box("f-explore") as self._body:
            self._sidebar = Sidebar(session, self._select)
            self._detail = box("f-detail", "main")
        self.update()

    def show(self, entry: Entry) -> None:
        self._sidebar.show_entry(entry)

    def update(self) -> None:
        session = self._session
        self._body.set_visibility(session.info is not None)
        with self._notice.clear():
            if session.info is None:
                connection_view(session)
            elif session.state != "connected":
                connection_banner(session, self._sidebar.show_server)
        self._sidebar.update()
        if self._item:
            shown = self._item.entry
            self._select(session.catalog.entries.get(shown.key, shown))
        else:
            self._select(None)

    def _select(self, entry: Entry | None) -> None:
        shown = self._item.entry if self._item else None
        if self._item and shown and entry and (entry.key, entry.item) == (shown.key, shown.item):
            self._item.update()
            return
        with self._detail.clear():
            self._item = ItemView(self._session, entry) if entry else None
            if entry is None and self._session.info:
                server_view(self._session, self._session.info)
