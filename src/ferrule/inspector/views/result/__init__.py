"""The outcome of a run, shown as what it is."""

from ferrule.inspector.views.result.view import result_view

__all__ = ["result_view"]
