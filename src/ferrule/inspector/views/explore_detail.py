"""One tool, resource, template or prompt, and the form that calls it."""

from ferrule.client.results import Item
from ferrule.inspector.session import Session
from ferrule.inspector.views.widgets import text


def item_view(session: Session, kind: str, item: Item) -> None:
    """`kind` is tool, resource, template or prompt."""
    text(str(item.get("name")), "f-mono", "h2")
