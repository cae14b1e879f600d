"""Calls that go on in the background, and outlive the process that began them."""
