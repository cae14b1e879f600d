"""The traffic of a session or a file, with each request joined to its reply."""
