"""The outcome of a run: its result as what it is, or its error."""

import asyncio
import math

from nicegui import background_tasks, ui

from ferrule.inspector import result_facts
from ferrule.inspector.blocks import Block, blocks_of
from ferrule.inspector.downloads import Download, as_json
from ferrule.inspector.language import t
from ferrule.inspector.run import Run
from ferrule.inspector.session import Session
from ferrule.inspector.views.download_route import DownloadOwner
from ferrule.inspector.views.figures import size_text, tokens_text
from ferrule.inspector.views.json_tree import json_tree
from ferrule.inspector.views.result.block import (
    block_title,
    block_view,
    download_link,
    paged_text,
    switch,
)
from ferrule.inspector.views.result.pager import Pager
from ferrule.inspector.views.widgets import badge, box, button, text
from ferrule.wire import messages
from ferrule.wire.messages import Json

_PAGE_BLOCKS = 20
_LONGEST_NOTE = 2000


def result_view(session: Session, run: Run) -> ui.element:
    """Show how a run ended. A run in progress shows nothing, so call this again when it ends."""
    with DownloadOwner().classes("f-column result") as view:
        view.props["data-outcome"] = run.status
        if run.result is not None:
            _result(session, run, run.result, view)
        elif run.error is not None:
            _error(run.error)
        elif run.status == "cancelled":
            text(t("The request was cancelled, so it has no result."), "f-muted")
    return view


def _result(session: Session, run: Run, result: Json, view: DownloadOwner) -> None:
    blocks = blocks_of(run.method, result)
    head = box("f-row")
    notes = box("f-column result-record")
    body = box("f-column")
    if run.status == "tool_error":
        with notes, box("result-note result-failure").props("role=alert"):
            text(t("The tool reported an error"), "result-note-title", "div")
            text(t("The result has isError. A model reads it, and can try again."), "f-muted")
    with head:
        forms = [
            (t("Formatted"), lambda: _blocks(session, blocks, result)),
            (t("Raw"), lambda: _raw(result)),
        ]
        switch(list(forms), body)
        box("f-grow")
        text(size_text(len(messages.encode(result))), "f-muted result-figure")
        cost = text("", "f-muted result-figure result-tokens")
        cost.props["title"] = t("An estimate for the text. Images and audio are not counted.")
        url = view.offer(Download(f"result-{run.number}.json", lambda: as_json(result)))
        download_link(url, t("Download the whole result"))

    async def add_facts() -> None:
        count = await asyncio.to_thread(result_facts.estimated_tokens, blocks)
        if view.is_deleted:
            return
        with view:
            cost.text = tokens_text(count) if count else ""
        tool = session.find_tool(run.name)
        problem = await asyncio.to_thread(result_facts.schema_problem, run, tool)
        if problem and not view.is_deleted:
            with notes, box("result-note result-warning").props("role=alert"):
                text(t("The result does not fit the tool's output schema"), "result-note-title")
                text(problem[:_LONGEST_NOTE], "f-prose", "div")

    background_tasks.create(add_facts(), name="result facts")


def _raw(result: Json) -> None:
    with box("result-block result-block-body"):
        json_tree(result)


def _blocks(session: Session, blocks: list[Block], result: Json) -> None:
    if isinstance(result.get("description"), str):
        text(result["description"][:_LONGEST_NOTE], "f-muted f-prose", "div")
    if not blocks:
        text(t("The result has no content."), "f-muted")
        return
    holder = box("f-column")

    def show(page: int) -> None:
        with holder.clear():
            for block in blocks[page * _PAGE_BLOCKS : (page + 1) * _PAGE_BLOCKS]:
                if block.kind == "link":
                    _link(session, block)
                else:
                    block_view(block)

    Pager(math.ceil(len(blocks) / _PAGE_BLOCKS), show)
    show(0)


def _link(session: Session, block: Block) -> None:
    """The server reads the link. The browser never goes to its address."""

    async def read() -> None:
        run = session.runs.start("resources/read", {"uri": block.uri})
        with answer.clear(), box("f-row"):
            box("f-spinner")
            button(t("Cancel"), run.cancel)
        await run.wait()
        if not answer.is_deleted:
            with answer.clear():
                result_view(session, run)

    with box("result-block result-link"):
        with box("f-row result-block-head"):
            ui.icon("link").classes("f-muted")
            block_title(block)
            button(t("Read resource"), read).props("flat").classes("f-accent")
        with box("f-column result-block-body"):
            name = block.content.get("title") or block.content.get("name")
            about = [str(one) for one in (name, block.content.get("description")) if one]
            if about:
                text(" · ".join(about)[:_LONGEST_NOTE], "f-prose")
            answer = box("result-record")


def _error(error: Json) -> None:
    with box("f-column result-note result-failure").props("role=alert"):
        with box("f-row f-wrap"):
            if "code" in error:
                text(t("The server answered with a JSON-RPC error"), "result-note-title")
                badge(str(error["code"])[:40], "error")
            elif "mayHaveRun" in error:
                text(t("Transport error: no valid reply came"), "result-note-title")
            else:
                text(t("The inspector could not make the request"), "result-note-title")
            if "httpStatus" in error:
                badge(f"HTTP {error['httpStatus']}", "error")
        paged_text(str(error.get("message")))
        if error.get("mayHaveRun"):
            text(t("The server may have acted on the request. Check before you repeat it."))
        elif "mayHaveRun" in error:
            text(t("The server did not act on the request. It is safe to repeat it."))
        if "data" in error:
            json_tree({"data": error["data"]})
