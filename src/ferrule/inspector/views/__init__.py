"""The widgets of the inspector's page."""
