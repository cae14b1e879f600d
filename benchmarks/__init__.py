"""Ferrule beside its peers. Run with `python dev.py bench`."""
