"""Differences, side by side."""

import functools
import math
from collections.abc import Awaitable, Callable

from ferrule.inspector.language import t
from ferrule.inspector.texts import shortened
from ferrule.inspector.views.result.pager import Pager
from ferrule.inspector.views.widgets import box, button, text, with_props
from ferrule.replay import differences, lines
from ferrule.replay.differences import Difference

_PAGE = 20

Ignore = Callable[[Difference], Awaitable[None]]


def differences_view(
    found: list[Difference], titles: tuple[str, str], ignore: Ignore | None = None
) -> None:
    """`titles` name the two sides. With `ignore`, each difference has a button that calls it."""
    table = box("diff")

    def show(page: int) -> None:
        with table.clear():
            with box("diff-row diff-titles"):
                text(titles[0])
                text(titles[1])
            for difference in found[page * _PAGE : (page + 1) * _PAGE]:
                _difference(difference, ignore)

    Pager(math.ceil(len(found) / _PAGE), show)
    show(0)
    if len(found) == differences.MOST:
        text(t("Only the first {count} differences are shown.", count=len(found)), "f-muted")


def _difference(difference: Difference, ignore: Ignore | None) -> None:
    with box("f-row diff-head"):
        text(shortened(difference.path, 300) or t("The whole reply"), "f-grow f-prose diff-path")
        if ignore and difference.place:
            action = button(t("Ignore"), functools.partial(ignore, difference)).props("flat")
            with_props(action, title=t("This field varies. Do not compare it again."))
    for row in difference.rows():
        if row.kind == "gap":
            text("⋯", "diff-gap", "div")
            continue
        with box("diff-row"):
            if row.kind == "same":
                text(row.old or "", "f-muted")
                text(row.new or "", "f-muted")
            else:
                _side(row.old, row.new, "del")
                _side(row.new, row.old, "ins")


def _side(line: str | None, other: str | None, tag: str) -> None:
    if line is None:
        text(t("absent"), "diff-absent")
        return
    before, changed, after = lines.split_at_change(line, other or "")
    if not (before or after):
        text(line, tag=tag)
        return
    with box(tag=tag):
        text(before)
        text(changed, tag="mark")
        text(after)
