"""The editor of the roots, which the overview and a server's question both show."""

from nicegui import ui

from ferrule.inspector.language import t
from ferrule.inspector.roots import Roots
from ferrule.inspector.texts import shortened
from ferrule.inspector.views.forms.controls import text_box
from ferrule.inspector.views.widgets import box, text, with_props


def roots_editor(roots: Roots) -> ui.element:
    """A box of paths. Each edit holds at once, for the server's next request."""

    def check() -> None:
        wrong = roots.wrong_lines()
        problem.set_visibility(bool(wrong))
        if wrong:
            line = shortened(wrong[0], 80)
            problem.text = t("{line} is left out. A root is a path or a file:// URI.", line=line)

    def edit(content: str) -> None:
        roots.text = content
        check()

    with box("f-column") as editor:
        paths = text_box(roots.text, t("Roots"), edit).classes("f-reply")
        with_props(paths, placeholder=t("One folder on each line, as a path or a file:// URI."))
        problem = text("", "f-error", "p").props("role=status")
    check()
    return editor
