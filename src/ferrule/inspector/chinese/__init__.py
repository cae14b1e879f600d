"""The Chinese for each English text. Each module has a dict `TEXTS`."""
