"""A call as a `ferrule` command, as curl or as Python, without its secrets."""
