"""Python functions as a handler. Nothing here knows which era a caller speaks."""
