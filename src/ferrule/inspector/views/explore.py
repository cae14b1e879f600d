"""The Explore tab: what a server offers, beside the item that is selected."""

import functools

from ferrule.client.results import Item
from ferrule.inspector.session import Session
from ferrule.inspector.views.explore_detail import item_view
from ferrule.inspector.views.widgets import box, follow, text, with_props


def explore_view(session: Session) -> None:
    """The list and the detail."""
    with box("f-row").style("align-items: stretch; height: 100%"):
        rows = box().props("role=listbox").style("width: 300px; overflow: auto; padding: 12px")
        detail = box("f-scroll").style("padding: 16px")

    def select(kind: str, item: Item) -> None:
        with detail.clear():
            item_view(session, kind, item)

    def update() -> None:
        with rows.clear():
            for kind in ("tool", "resource", "template", "prompt"):
                for item in getattr(session, f"{kind}s"):
                    name = str(item.get("name"))
                    row = text(name, "f-mono", "div")
                    with_props(row, role="option", data_kind=kind, data_name=name)
                    row.on("click", functools.partial(select, kind, item), [])

    update()
    follow(session.changed, update)
