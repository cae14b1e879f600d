"""Fuzzing: an engine, and a module of targets for each kind of input."""
