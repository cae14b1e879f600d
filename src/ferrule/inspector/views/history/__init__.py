"""The History tab: this session's runs, and the saved calls."""

from ferrule.inspector.views.history.view import history_view

__all__ = ["history_view"]
