"""PostgreSQL values that Python's own types would round or refuse."""

import functools
import json
import re
from decimal import Decimal
from typing import Any

from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.types.json import set_json_loads


class _Moment(Loader):
    """As text, since Python has no months, no infinity and no years before 1."""

    def load(self, data: Buffer) -> str:
        return re.sub(r" (?=\d)", "T", bytes(data).decode())


def register(connection: Any, _record: Any) -> None:
    for name in ("date", "time", "timetz", "timestamp", "timestamptz", "interval"):
        connection.adapters.register_loader(name, _Moment)
    set_json_loads(functools.partial(json.loads, parse_float=_exact), connection)


def _exact(text: str) -> float | str:
    return float(text) if Decimal(str(float(text))) == Decimal(text) else text
