"""From the path that a caller gives to the place that it may change. Nothing is guessed."""

import contextlib
import os
import re
import unicodedata
from collections.abc import Sequence

from ferrule.core.errors import ToolError
from ferrule.sources.files.scanner import is_showable
from ferrule.sources.files.tree import TEMPORARY_PREFIX, Parts, Tree, is_reserved, split
from ferrule.sources.files.writing.access import Access
from ferrule.sources.files.writing.change import Place
from ferrule.wire.errors import brief

_LONGEST_PATH = 1024
_MOST_PARTS = 32
_LONGEST_NAME_BYTES = 255
_ODD_NAME = re.compile(r"^\s|[\s.]$|[\\\u2028-\u202e\u2066-\u2069]")


class Places:
    """The paths that one caller may change. Each method raises ToolError for any other."""

    def __init__(self, tree: Tree, folders: Sequence[str], access: Access) -> None:
        self._access = access
        self._tree = tree
        self._folders = [split(folder.replace("\\", "/")) for folder in folders]

    def existing(self, typed: str, follows_link: bool) -> Place:
        """A file that is there. `follows_link` says whether the path may name a link to it."""
        parts = self._allowed(typed)
        real = self._tree.real(parts, False)
        if real is None or not self._is_spelt_as_on_disk(parts):
            raise ToolError(f"There is no file {brief(typed)}.{self._hint(typed)}")
        self._check_writable(real, typed)
        if not follows_link and os.path.islink(self._place(parts).on_disk):
            raise ToolError(
                f"{brief(typed)} is a symbolic link to {'/'.join(real)}. "
                "Links cannot be moved or deleted here."
            )
        return self._place(real)

    def vacant(self, typed: str, moved: Place | None = None) -> Place:
        """A place for a new file, or for the `moved` one. Its folders need not exist."""
        parts = self._allowed(typed)
        folder, real = self._deepest_folder(parts, typed)
        missing = parts[len(folder) :]
        for name in missing:
            _check_name(name)
        self._check_writable(real + missing, typed)
        place = self._place(real + missing)
        if not self._is_spelt_as_on_disk(folder):
            raise ToolError(f"Spell the folders of {brief(typed)} as list_dir shows them.")
        folded = _folded(missing[0])
        names = os.listdir(self._place(real).on_disk)
        for name in [missing[0]] if missing[0] in names else names:
            if _folded(name) == folded:
                other = self._place((*real, name))
                is_new_spelling = other == moved and name != missing[0] and len(missing) == 1
                if not is_new_spelling:
                    raise self._taken(typed, (*real, name), is_same_name=name == missing[0])
        return place

    def recorded(self, on_disk: str) -> Place:
        """The place that the history names, if this caller may still change it."""
        for parts in self._tree.places_of(on_disk):
            if self._is_writable(parts):
                return self._place(parts)
        raise ToolError("That change is to a file which this caller may not change now.")

    def _allowed(self, typed: str) -> Parts:
        if len(typed) > _LONGEST_PATH or typed.count("/") >= _MOST_PARTS:
            raise ToolError(
                f"The path is too long. Use at most {_LONGEST_PATH} characters "
                f"and {_MOST_PARTS} names."
            )
        parts = self._tree.relative(typed, typed)
        self._check_writable(parts, typed)
        return parts

    def _check_writable(self, parts: Parts, typed: str) -> None:
        """The error is the same whether a file is there or not."""
        if self._is_writable(parts):
            return
        if self._access.is_hidden("/".join(parts)):
            raise ToolError(
                f"Changing {brief(typed)} is not allowed, because this caller may not read it."
            )
        roots = self._tree.roots
        folders = [(name,) for name in roots] if () in self._folders else self._folders
        shown = ["/".join(one) for one in folders if any(one) and self._tree.allows(one, True)]
        where = f" Changes are allowed only under {', '.join(shown)}." if shown else ""
        rules = " This caller's roles may allow less." if self._tree.is_narrowed else ""
        raise ToolError(f"Changing {brief(typed)} is not allowed.{where} {self._tree.rule}{rules}")

    def _is_writable(self, parts: Parts) -> bool:
        roots = self._tree.roots
        is_in_a_root = "" in roots or (len(parts) > 1 and parts[0] in roots)
        is_listed = any(parts[:-1][: len(one)] == one for one in self._folders)
        is_allowed = is_in_a_root and is_listed and self._tree.allows(parts, False)
        return is_allowed and not self._access.is_hidden("/".join(parts))

    def _deepest_folder(self, parts: Parts, typed: str) -> tuple[Parts, Parts]:
        """The last folder of a path that exists, and where it leads."""
        top = 0 if "" in self._tree.roots else 1
        for length in range(len(parts) - 1, top - 1, -1):
            real = self._tree.real(parts[:length], True)
            if real is not None:
                return parts[:length], real
        raise ToolError(f"The folder for {brief(typed)} is gone.")

    def _is_spelt_as_on_disk(self, parts: Parts) -> bool:
        """A disk may ignore letter case, but a rule does not."""
        folder, inner = self._tree.locate(parts)
        for name in inner:
            if name not in os.listdir(folder):
                return False
            folder = os.path.join(folder, name)
        return True

    def _taken(self, typed: str, other: Parts, is_same_name: bool) -> ToolError:
        if is_same_name:
            return ToolError(
                f"{'/'.join(other)} already exists, and nothing is overwritten. "
                "Choose another path, or change a file with edit_file."
            )
        is_visible = any(self._tree.real(other, is_folder) for is_folder in (False, True))
        return ToolError(
            f"{brief(typed)} differs from {'/'.join(other) if is_visible else 'an existing name'} "
            "only in letter case or Unicode form, which many disks cannot tell apart. "
            "Use that spelling, or another name."
        )

    def _hint(self, typed: str) -> str:
        with contextlib.suppress(ToolError):
            found = self._tree.find(typed, False)
            if not self._is_spelt_as_on_disk(found):
                found = self._tree.real(found, False) or found
            meant = "/".join(found)
            if meant != typed and self._access.may_read(meant):
                return f" A change needs the exact path. Did you mean {meant!r}?"
        return " A change needs the exact path, as list_dir shows it."

    def _place(self, parts: Parts) -> Place:
        return Place("/".join(parts), *self._tree.locate(parts))


def _check_name(name: str) -> None:
    if not is_showable(name) or _ODD_NAME.search(name) or name.startswith(TEMPORARY_PREFIX):
        raise ToolError(
            f"{brief(name)} cannot be a name. Put / between folders, and use no control "
            "character, no space at either end, and no dot at the end."
        )
    if is_reserved(name):
        raise ToolError(f"Windows does not allow the name {brief(name)}. Choose another.")
    if len(name.encode()) > _LONGEST_NAME_BYTES:
        raise ToolError(f"{brief(name)} is too long. Use at most {_LONGEST_NAME_BYTES} bytes.")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()
