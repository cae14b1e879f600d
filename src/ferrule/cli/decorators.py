"""Sharing a group of click options among commands."""

from collections.abc import Callable

Callback = Callable[..., None]
Decorator = Callable[[Callback], Callback]


def combined(*options: Decorator) -> Decorator:
    """One decorator that adds all of `options`. --help shows them in this order."""

    def add(command: Callback) -> Callback:
        for option in reversed(options):
            command = option(command)
        return command

    return add
