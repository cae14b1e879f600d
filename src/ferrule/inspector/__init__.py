"""The browser inspector."""
