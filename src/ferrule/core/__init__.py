"""Calls, outcomes, the journal, sealing and the store's interface."""
