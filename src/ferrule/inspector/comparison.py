"""What differs between two runs."""

from dataclasses import dataclass

from ferrule.inspector.run import Run
from ferrule.replay import differences, snapshots
from ferrule.replay.differences import Difference
from ferrule.wire.messages import Json


@dataclass(frozen=True)
class Comparison:
    """The differences in what was sent, and in what came back."""

    request: list[Difference]
    reply: list[Difference]


def is_comparable(run: Run) -> bool:
    """Whether it has ended with a result or an error."""
    return not run.is_running and (run.result is not None or run.error is not None)


def compare(old: Run, new: Run) -> Comparison:
    """Compare as `ferrule replay` does. Raises RecursionError for a value that is too deep."""
    return Comparison(
        differences.between(_request(old), _request(new)),
        differences.between(_reply(old), _reply(new)),
    )


def others(run: Run, runs: list[Run]) -> list[Run]:
    """The runs to compare one with: those of the same item first, and the newest first."""
    found = [one for one in runs if one is not run and is_comparable(one)]
    return sorted(found, key=lambda one: (one.name != run.name, -one.number))


def _request(run: Run) -> Json:
    sent = {"method": run.method, **run.params, "answers": run.answers}
    return {"result": snapshots.readable(sent)}


def _reply(run: Run) -> Json:
    reply: Json = snapshots.readable(snapshots.bare(run.reply or {"error": run.error}))
    return reply
