"""Seeded sequences of changes and undos, compared with a model that keeps files as lists."""

import itertools
import random
import re

import pytest

from ferrule import ToolError
from ferrule.core import matching
from ferrule.sources.files import front_matter
from ferrule.sources.files.writing import diffs

pytestmark = pytest.mark.slow

PATHS = ["a.md", "b.md", "x/c.md", "x/y/甲.md"]


class Model:
    """Each file is a list of lines, and no two lines are alike. A step returns None to refuse."""

    def __init__(self, rng):
        self.rng = rng
        self.files = {}
        self._numbers = itertools.count()

    def lines(self, least, most):
        words = ["w", "文", "$&", "\\1", "- "]
        count = self.rng.randint(least, most)
        return [f"<{self.rng.choice(words)}{next(self._numbers)}>" for _ in range(count)]

    def put(self, path, lines):
        """Create a file, or with None delete it. Returns the step that undoes that."""
        old = self.files.pop(path, None)
        if lines is not None:
            self.files[path] = lines
        return lambda: self.put(path, old) if self.files.get(path) == lines else None

    def move(self, path, to):
        if path not in self.files or to in self.files:
            return None
        self.files[to] = self.files.pop(path)
        return lambda: self.move(to, path)

    def splice(self, path, start, end, new):
        before = self.files[path]
        after = self.files[path] = before[:start] + new + before[end:]
        return lambda: self._unsplice(path, after, start, before[start:end], new)

    def _unsplice(self, path, after, start, old, new):
        now = self.files.get(path)
        if now is None or now == after[:start] + old + after[start + len(new) :]:
            return None
        if new:
            places = [at for at in range(len(now)) if now[at : at + len(new)] == new]
        else:  # Beside a line that was next to them, or at the same end of the file.
            places = [now.index(one) + 1 for one in after[:start][-1:] if one in now]
            places += [now.index(one) for one in after[start:][:1] if one in now]
            places += [0] * (start == 0) + [len(now)] * (start == len(after))
        return self.splice(path, places[0], places[0] + len(new), old) if places else None

    def any_step(self, undoable):
        """A tool and its arguments, and the same step in the model."""
        rng = self.rng
        path, to = rng.choice(PATHS), rng.choice(PATHS)
        lines = self.files.get(path)
        kind = rng.choices(["edit", "append", "move", "delete", "undo"], [8, 3, 1, 0.5, 7])[0]
        if kind == "undo" and undoable:
            id = rng.choice(list(undoable)[-6:])
            return "undo_change", dict(change=id), undoable[id]()
        if lines is None:
            new = self.lines(0, 12)
            return "create_file", dict(path=path, text=joined(new)), self.put(path, new)
        if kind == "move":
            return "move_file", dict(path=path, to=to), self.move(path, to)
        if kind == "delete":
            return "delete_file", dict(path=path), self.put(path, None)
        if kind == "edit" and lines:
            start = rng.randrange(len(lines))
            end, new = min(len(lines), start + rng.randint(1, 3)), self.lines(0, 3)
            above = lines[:start][-1:] * rng.randint(0, 1)
            quoted = dict(old=joined(above + lines[start:end]), new=joined(above + new))
            return "edit_file", dict(path=path, **quoted), self.splice(path, start, end, new)
        new = self.lines(1, 2)
        step = self.splice(path, len(lines), len(lines), new)
        return "append_to_file", dict(path=path, text="\n".join(new)), step


def joined(lines):
    return "".join(f"{line}\n" for line in lines)


def patched(text, diff):
    """The text after a unified diff, whose line numbers and old lines must be right."""
    old, new, position = matching.lines_of(text), [], 0
    for line in matching.lines_of(diff.replace("\n\\ No newline at end of file\n", "\0\n")):
        line = line.removesuffix("\0\n")
        found = re.match(r"@@ -(\d+),(\d+) ", line)
        if found:
            start = int(found[1]) - (found[2] != "0")
            new, position = new + old[position:start], start
            continue
        if line[0] != "+":
            assert old[position] == line[1:]
            position += 1
        if line[0] != "-":
            new.append(line[1:])
    return "".join(new + old[position:])


@pytest.mark.parametrize("seed", range(6))
async def test_changes_and_undos_agree_with_the_model(serve, tmp_path, seed):
    docs, model, undoable = tmp_path / "docs", Model(random.Random(seed)), {}
    docs.mkdir()
    encoding = ["utf-8", "gbk", "utf-16"][seed % 3]
    outcomes = set()
    config = f'[files]\nroot = "docs"\nwrite = ["."]\nhistory = "history"\nencoding = "{encoding}"'
    async with serve(config) as client:
        for _ in range(150):
            tool, arguments, undoing = model.any_step(undoable)
            outcomes.add((tool, bool(undoing)))
            if undoing:
                undoable.pop(arguments.get("change"), None)
                undoable[(await client.call_tool(tool, arguments)).data["change"]] = undoing
            else:
                with pytest.raises(ToolError, match=r"would be lost|already"):
                    await client.call_tool(tool, arguments)
            files = (file for file in docs.rglob("*") if file.is_file())
            on_disk = {file.relative_to(docs).as_posix(): file.read_bytes() for file in files}
            expected = {path: joined(one).encode(encoding) for path, one in model.files.items()}
            assert on_disk == expected, (tool, arguments)
    assert outcomes >= {("undo_change", True), ("undo_change", False), ("edit_file", True)}


@pytest.mark.parametrize("seed", range(4))
async def test_any_edit_of_any_bytes_is_a_replacement_and_is_undone(serve, tmp_path, seed):
    rng, file = random.Random(seed), tmp_path / "docs/a.md"
    file.parent.mkdir()

    def some(most):
        return "".join(
            rng.choices(["a", "b", "中", " ", "\n", "\r\n", "\r"], k=rng.randint(0, most))
        )

    def plain(text):
        return text.replace("\r\n", "\n").replace("\r", "\n")

    file.write_bytes((rng.choice(["", "\ufeff"]) + some(80) + "end").encode())
    made = []
    async with serve('[files]\nroot = "docs"\nwrite = ["."]\nhistory = "history"') as client:
        for _ in range(100):
            data, text = file.read_bytes(), file.read_text("utf-8-sig")
            start = rng.randrange(len(text))
            old, new = text[start : start + rng.randint(1, 6)], some(9)
            count = sum(text.startswith(old, at) for at in range(len(text)))
            edit = client.call_tool("edit_file", dict(path="a.md", old=old, new=new))
            if count > 1 or old == plain(new):
                with pytest.raises(ToolError, match=r"occurs|the same"):
                    await edit
                assert file.read_bytes() == data
                continue
            result = (await edit).data
            made.append((result["change"], data))
            assert file.read_text("utf-8-sig") == text.replace(old, plain(new))
            assert patched(text, result["diff"].split("\n", 2)[2]) == text.replace(old, plain(new))
            units = re.findall(r"\r\n|[^\ufeff]", data.decode())
            head, tail = "".join(units[:start]), "".join(units[start + len(old) :])
            now = file.read_bytes().decode().removeprefix("\ufeff")
            assert (now[: len(head)], now[len(now) - len(tail) :]) == (head, tail)
        assert len(made) > 20
        for id, data in reversed(made):
            await client.call_tool("undo_change", {"change": id})
            assert file.read_bytes() == data


@pytest.mark.parametrize("seed", range(10))
def test_a_diff_of_long_texts_leads_from_one_to_the_other(seed):
    rng = random.Random(seed)
    old = [f"{rng.randrange(10 ** (seed % 5))}\n" for _ in range(1000)]
    new = list(old)
    for _ in range(20):
        start, source = rng.randrange(len(new)), rng.randrange(len(old))
        new[start : start + rng.randrange(4)] = old[source : source + rng.randrange(4)]
    old, new = "".join(old), "".join(new)
    assert patched(old, diffs.hunks(old, new, 10**6)) == new


@pytest.mark.parametrize("seed", range(10))
def test_blank_lines_do_not_change_what_is_front_matter(seed):
    rng = random.Random(seed)
    body = ["key: value", *rng.choices(["# note", "tags:", "- a", "  b: c", "", " "], k=6)]
    rng.shuffle(body)
    lines = ["---", *[""] * rng.randrange(3), *body, "---"]
    assert front_matter.length([*lines, "# Title", "---"]) == len(lines)
