"""How a task is laid out in the store, so that each write holds only what is new.

The head is a `Task`, and is rewritten at every change. Each step is a part of its own. Arguments,
answers and the journal's other state stay in the head while they are small, and otherwise move to
parts. A head of format 1 holds everything, so its next write is also its migration.
"""

import time
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from ferrule.core.task_table import TaskChange, TaskTable, TaskWrite
from ferrule.tasks.record import Task
from ferrule.tasks.settings import Settings
from ferrule.wire.messages import encode

_LARGEST_HEAD = 4096
_STEP = "step "

# A task's head is enough to show its status.
decode_head = msgspec.json.Decoder(Task).decode


def step_part(key: str, step: Any) -> tuple[str, bytes]:
    """The name and the data of the part that records a step."""
    return _STEP + key, encode(step)


def addition(task: Task, settings: Settings) -> TaskChange:
    """What stores a new task, unless the backlog is full. `task` is left whole."""
    write = _write_for(msgspec.structs.replace(task), {}, settings)
    return TaskChange(task.id, None, write, settings.backlog)


def amendment(
    head: bytes, change: Callable[[Task], bool], settings: Settings, parts: Mapping[str, bytes]
) -> TaskChange | None:
    """What changes a head, and adds `parts`. None if `change` returned False."""
    task = decode_head(head)
    if not change(task):
        return None
    task.updated = time.time()
    return TaskChange(task.id, head, _write_for(task, parts, settings))


def amend(
    table: TaskTable,
    id: str,
    change: Callable[[Task], bool],
    settings: Settings,
    parts: Mapping[str, bytes] | None = None,
) -> bytes | None:
    """Change a task's head, and add `parts`, atomically.

    Returns the new head. None if the task is gone, or if `change` returned False.
    """
    while head := table.get(id):
        planned = amendment(head, change, settings, parts or {})
        if not planned:
            return None
        if table.write(planned):
            return planned.write.head
    return None


def put_back(table: TaskTable, id: str, updated: float, settings: Settings) -> None:
    """Make a task that was taken due again at once, unless it has changed since `updated`."""
    head = table.get(id)
    if head:
        task = decode_head(head)
        if task.updated == updated:
            table.write(TaskChange(id, head, _write_for(task, {}, settings)._replace(due_in=0)))


def make_whole(table: TaskTable, task: Task) -> bool:
    """Put a task's parts back into its head, for a run. False if it has ended meanwhile."""
    if not task.has_parts:
        return True
    parts = table.parts(task.id)
    steps = {}
    answer_prefix = _answer_prefix(task)
    for name, data in parts.items():
        if name.startswith(_STEP):
            steps[name.removeprefix(_STEP)] = msgspec.json.decode(data)
        elif name.startswith(answer_prefix):
            task.answers[name.removeprefix(answer_prefix)] = msgspec.json.decode(data)
        elif name == _state_name(task):
            task.state = msgspec.json.decode(data)
        elif name == "arguments":
            task.params["arguments"] = msgspec.json.decode(data)
    if steps:
        task.state = {**(task.state or {}), "steps": steps}
    return bool(parts)


def _write_for(task: Task, added: Mapping[str, bytes], settings: Settings) -> TaskWrite:
    """This takes out of `task` whatever moves to a part."""
    if task.is_over:
        had_parts, task.has_parts = task.has_parts, False
        return TaskWrite(encode(task), None, settings.keep, deletes_parts=had_parts)
    parts = {**added, **_take_steps(task)}
    task.has_parts |= bool(parts)
    head = encode(task)
    if len(head) > _LARGEST_HEAD:
        parts |= _take_bulk(task)
        task.has_parts |= bool(parts)
        head = encode(task)
    if task.status == "input_required":
        return TaskWrite(head, settings.keep, settings.keep, parts)
    wait = settings.lease if task.lease else 0
    is_suspect = settings.group_size(task.attempts) is not None
    return TaskWrite(head, wait, settings.keep + wait, parts, is_suspect=is_suspect)


def _take_steps(task: Task) -> dict[str, bytes]:
    if not isinstance(task.state, dict) or not task.state.get("steps"):
        return {}
    steps = task.state["steps"]
    task.state = {**task.state, "steps": {}}
    return dict(step_part(key, step) for key, step in steps.items())


def _take_bulk(task: Task) -> dict[str, bytes]:
    parts = {_answer_prefix(task) + key: encode(one) for key, one in task.answers.items()}
    if "arguments" in task.params:
        parts["arguments"] = encode(task.params["arguments"])
    if task.state is not None:
        parts[_state_name(task)] = encode(task.state)
    task.params = {"name": task.params["name"]}
    task.state = None
    task.answers = {}
    return parts


def _state_name(task: Task) -> str:
    """Each round of questions has its own state and answers."""
    return f"state {task.rounds}"


def _answer_prefix(task: Task) -> str:
    return f"answer {task.rounds}:"
