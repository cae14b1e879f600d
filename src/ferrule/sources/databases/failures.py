"""A database's failures as tool errors that give the true cause."""

import logging

from sqlalchemy.exc import DBAPIError, IntegrityError, NoSuchTableError

from ferrule.core.errors import ToolError
from ferrule.sources.databases.engines.base import Engine

log = logging.getLogger("ferrule")

# PostgreSQL's class of errors that say the transaction was rolled back.
_ROLLED_BACK = ("40001", "40P01")


def cause(engine: Engine, error: BaseException) -> str:
    """What the driver said, in one line. No driver puts the password there."""
    return engine.cause(_from_driver(error))[:500].rstrip(".")


def of_read(engine: Engine, error: Exception, seconds: float) -> ToolError:
    """The error for a call that cannot have changed anything."""
    if isinstance(error, TimeoutError):
        return ToolError(
            f"The query ran longer than {seconds:g} s. Make it read fewer rows. "
            "If it reads few already, the database is locked or not answering. Try again later."
        )
    if isinstance(error, NoSuchTableError):
        return ToolError(
            f"The table {error} no longer exists. Restart the server to update its list of tables."
        )
    original = _from_driver(error)
    if isinstance(original, UnicodeError | OverflowError):
        return ToolError(f"A value cannot be passed to or from the database: {original}.")
    if isinstance(original, engine.driver_error) and engine.is_refusal(original):
        return ToolError(f"The database refused it: {cause(engine, error)}.")
    log.error("A database cannot be reached: %s", cause(engine, error))
    return ToolError(f"The database cannot be reached: {cause(engine, error)}. Try again later.")


def of_write(engine: Engine, error: Exception, seconds: float, at_commit: bool) -> ToolError:
    """The error for a write, which also says whether anything was changed."""
    state = getattr(_from_driver(error), "sqlstate", None)
    if not at_commit or isinstance(error, IntegrityError) or state in _ROLLED_BACK:
        return ToolError(f"{of_read(engine, error, seconds)} Nothing was changed.")
    is_late = isinstance(error, TimeoutError)
    reason = f"no answer within {seconds:g} s" if is_late else cause(engine, error)
    log.error("The outcome of a commit is unknown: %s", reason)
    return ToolError(
        f"The outcome is unknown: the database did not confirm the commit ({reason}). "
        "The change may have been made. Read the data before you call this again."
    )


def _from_driver(error: BaseException) -> BaseException:
    return error.orig if isinstance(error, DBAPIError) and error.orig else error
