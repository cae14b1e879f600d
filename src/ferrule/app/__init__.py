"""Reads the configuration, and assembles and runs a server."""
