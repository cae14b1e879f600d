"""Folders, programs, databases and HTTP APIs as tools, built on the public server API."""
