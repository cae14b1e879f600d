"""Saved calls: their file, running them again, and what differs."""
