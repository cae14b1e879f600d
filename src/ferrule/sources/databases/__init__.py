"""A SQL database, read-only."""
