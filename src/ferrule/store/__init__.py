"""The store's implementations."""
