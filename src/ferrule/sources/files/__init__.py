"""A folder of documents, read-only."""
