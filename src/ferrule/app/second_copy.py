"""Noticing that Python has run the main script twice."""

import logging
import sys
from pathlib import Path

log = logging.getLogger("ferrule")


def warn_of_second_copy(server_class: type) -> None:
    """A module that imports the main script runs it again, and so gets another Server."""
    main = sys.modules["__main__"]
    script = getattr(main, "__file__", None)
    if not script:
        return
    name = main.__spec__.name if main.__spec__ else Path(script).stem
    copy = sys.modules.get(name, main)
    for variable, value in dict(vars(copy)).items() if copy is not main else ():
        if isinstance(value, server_class) and getattr(main, variable, value) is not value:
            log.warning(
                "Another module imports %r, so Python ran that file twice. What was added to the "
                "second copy of %r is not served. Start it with `ferrule run %s`, or move the "
                "Server to a module of its own.",
                name,
                variable,
                script,
            )
            return
