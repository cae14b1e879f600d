"""A server's questions, in a corner of the page that every tab shows."""

import functools
from collections.abc import Callable

from nicegui import Event, ui

from ferrule.inspector.forms.fields import ABSENT
from ferrule.inspector.forms.form import Form
from ferrule.inspector.language import t
from ferrule.inspector.questions import Question, web_host
from ferrule.inspector.roots import Roots
from ferrule.inspector.runs import Runs
from ferrule.inspector.texts import shortened
from ferrule.inspector.views.forms.controls import text_box
from ferrule.inspector.views.forms.form import FormView
from ferrule.inspector.views.json_tree import json_tree
from ferrule.inspector.views.roots import roots_editor
from ferrule.inspector.views.widgets import (
    badge,
    box,
    button,
    disclosure,
    follow,
    text,
    with_props,
)
from ferrule.wire.messages import Json
from ferrule.wire.schemas import listed

_LONGEST_TEXT = 10_000
_MOST_MESSAGES = 20


def questions_view(runs: Runs) -> None:
    """A card for each open question. It takes the focus only if the user is waiting for a run."""
    dock = with_props(box("f-questions", "aside"), aria_label=t("Questions"), aria_live="polite")
    cards: dict[Question, ui.element] = {}

    def update() -> None:
        for question in [one for one in cards if one not in runs.questions]:
            cards.pop(question).delete()
            ui.run_javascript("setTimeout(returnFocus)")
        for question in runs.questions:
            if question not in cards:
                cards[question] = _card(question, runs.roots)

    with dock:
        update()
        follow(runs.changed, update)


def _card(question: Question, roots: Roots) -> ui.element:
    kinds: dict[str, tuple[str, Callable[[Question], None]]] = {
        "form": (t("The server asks for input"), _form),
        "url": (t("The server asks you to open a page"), _url),
        "sampling": (t("The server asks for a model's reply"), _sampling),
        "roots": (t("The server asks for your roots"), functools.partial(_roots, roots)),
    }
    title, draw = kinds[question.kind]
    with box("f-question", "section") as card:
        with_props(card, role="dialog", aria_label=title, tabindex=-1)
        with box(tag="details").props("open"):  # It can be folded, to see what it covers.
            with box("f-row f-question-title", "summary"):
                text(title, "f-grow", "h2")
                if len(question.runs) == 1:
                    run = question.runs[0]
                    badge(f"#{run.number} {shortened(run.name, 30)}", "accent")
            with box("f-column"):
                draw(question)
    if ui.context.client.has_socket_connection:
        ui.run_javascript(f"setTimeout(() => offerFocus(getHtmlElement({card.id})))")
    return card


def page_request(params: Json) -> str | None:
    """Show a URL elicitation's message, URL and host. Returns the URL, if it is fit to open."""
    url = params.get("url")
    host = web_host(url) if len(str(url)) <= _LONGEST_TEXT else None
    _prompt(params)
    text(shortened(url, _LONGEST_TEXT), "f-code", "pre")
    if not host:
        text(t("This is not a plain http or https URL, so it cannot be opened."), "f-error", "p")
        return None
    text(t("This opens {host} in a new tab.", host=host), "f-question-host", "p")
    if not host.isascii() or "xn--" in host or "%" in host:
        text(t("This name has characters that can imitate another site."), "f-warn", "p")
    return url


def page_link(label: str, url: str) -> ui.button:
    """A button that opens a page, which learns nothing of this one."""
    link = button(label, icon="open_in_new", primary=True)
    with_props(link, href=url, target="_blank", rel="noopener noreferrer")
    return link


def _prompt(params: Json) -> None:
    text(shortened(params.get("message", ""), _LONGEST_TEXT), "f-prose", "p")


def _answer_button(label: str, answer: Callable[[], None]) -> None:
    """static/call.js presses it at Ctrl+Enter."""
    element = button(label, answer, primary=True)
    with_props(element, data_action="answer", aria_keyshortcuts="Control+Enter")


def _form(question: Question) -> None:
    _prompt(question.params)
    if question.draft is None:
        form = Form(question.params.get("requestedSchema"))
        form.fill_defaults()
        question.draft = form, Event()
    form, changed = question.draft
    view = FormView(form, t("Your answer"), changed)

    def accept() -> None:
        value = view.submit()
        if isinstance(value, dict):
            question.accept(value)
        elif value is not ABSENT:
            ui.notify(t("An answer must be a JSON object."))

    with box("f-row f-question-actions"):
        _answer_button(t("Accept"), accept)
        _refusals(question)


def _url(question: Question) -> None:
    url = page_request(question.params)
    with box("f-row f-question-actions"):
        if url:
            page_link(t("Open and accept"), url).on("click", lambda: question.accept(), [])
        _refusals(question)


def _refusals(question: Question) -> None:
    with_props(button(t("Decline"), question.decline), title=t("Tell the server that you refuse"))
    cancel = button(t("Cancel"), question.cancel).props("flat")
    with_props(cancel, title=t("Close the question without a choice"))


def _roots(roots: Roots, question: Question) -> None:
    text(t("Roots tell the server which folders it should work in."), "f-muted", "p")
    roots_editor(roots)
    with box("f-row f-question-actions"):
        _answer_button(t("Send roots"), lambda: question.accept())
        button(t("Send none"), question.decline)


def _sampling(question: Question) -> None:
    params = question.params
    if params.get("systemPrompt"):
        _message({"role": "system", "content": {"text": params["systemPrompt"]}})
    for message in listed(params, "messages")[-_MOST_MESSAGES:]:
        _message(message if isinstance(message, dict) else {})
    disclosure(t("The whole request"), lambda: json_tree(params))

    def keep(content: str) -> None:
        question.draft = content

    def send() -> None:
        reply = {"type": "text", "text": question.draft or ""}
        question.accept({"content": reply, "model": "ferrule-inspector", "stopReason": "endTurn"})

    reply_box = text_box(question.draft or "", t("Your reply"), keep).classes("f-reply")
    with_props(reply_box, placeholder=t("Type the reply that a model would give."))
    with box("f-row f-question-actions"):
        _answer_button(t("Send reply"), send)
        button(t("Decline"), question.decline)


def _message(message: Json) -> None:
    blocks = listed(message, "content") or [message.get("content")]
    parts = [
        str(block.get("text", f"[{block.get('type')}]"))
        for block in blocks
        if isinstance(block, dict)
    ]
    with box("f-question-message"):
        text(shortened(message.get("role"), 20), "f-muted f-mono")
        text(shortened("\n".join(parts), _LONGEST_TEXT), "f-prose")
