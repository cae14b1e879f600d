"""Why the model could not be used. A server's faults are other types."""


class ModelError(Exception):
    """The model's endpoint refused or failed. The text names the setting to check."""
