"""The [tasks] table."""

import msgspec


class Settings(msgspec.Struct, frozen=True):
    """Times are in seconds. docs/tasks.md says what each means."""

    wait: float = 20
    concurrency: int = 32
    backlog: int = 10_000
    attempts: int = 5
    lease: float = 10
    keep: float = 24 * 3600

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            value, least = getattr(self, name), 0 if name == "wait" else 1
            if not least <= value < 1e9:
                raise ValueError(f"tasks.{name} is {value}. Use {least} or more")
