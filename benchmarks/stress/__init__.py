"""Real servers under heavy or large load."""
