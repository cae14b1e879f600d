"""A model, with the tools of many servers."""
