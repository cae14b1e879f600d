"""The one way to a file: every rule on what may be seen is applied here."""

import contextlib
import difflib
import itertools
import os
import re
import stat
import sys
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote

from ferrule.core.errors import ToolError
from ferrule.sources.files.links import Link
from ferrule.sources.files.scanner import Scanner
from ferrule.sources.files.settings import Files
from ferrule.wire.errors import brief

Parts = tuple[str, ...]
# An open folder: its descriptor, or its path for the root and on Windows, which has none.
Folder = int | str

# Begins the name of a file that is being written. That name has no extension, so it is not served.
TEMPORARY_PREFIX = ".ferrule-writing-"
# No link is followed, and a pipe cannot make the open wait.
_FLAGS = os.O_RDONLY | sum(
    getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY")
)
HAS_DESCRIPTORS = os.open in os.supports_dir_fd
# Windows reads these as a separator, a drive, a stream, a pattern or a device.
_NOT_ON_WINDOWS = re.compile(
    r'[\\<>:"|?*]|^(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[\d¹²³]) *(\.|$)', re.IGNORECASE
)
_DECORATION = re.compile(r"""^[\s"'`]*(\[(FILE|DIR)\]\s*)?|[\s"'`]*$""")
_LOOKALIKES = str.maketrans("‘’“”‐–—。", "''\"\"---.")


class Entries(NamedTuple):
    """A folder's visible names, in order."""

    folders: list[str]
    files: list[str]
    links: set[str]


class Tree:
    """One folder, or several that are seen as top folders.

    `roots` has each by its name, which is empty for a single one. `shows` narrows the tree
    further. It is given a path, and whether that is a folder's.
    """

    def __init__(
        self,
        settings: Files,
        roots: Mapping[str, str],
        scanner: Scanner,
        shows: Callable[[str, bool], bool] | None,
    ) -> None:
        self.roots = {name: os.path.realpath(root) for name, root in roots.items()}
        self.is_narrowed = shows is not None
        self._scanner = scanner
        self._shows = shows
        self._hidden = settings.hidden
        self._extensions = tuple(settings.extensions)
        self._folders = [split(one.replace("\\", "/")) for one in settings.folders]
        inside = f" under {', '.join(settings.folders)}" if settings.folders else ""
        # Says which paths are served.
        self.rule = (
            "Give a path relative to the served folder, as list_dir shows it: "
            f"{', '.join(self._extensions)} files{inside}{'' if self._hidden else ', not hidden'}."
        )

    def allows(self, parts: Parts, is_folder: bool) -> bool:
        path = "/".join(parts)
        if ".." in parts or (not self._hidden and "/." in f"/{path}"):
            return False
        if not is_folder and not path.lower().endswith(self._extensions):
            return False
        return self._is_listed(parts if is_folder else parts[:-1], is_folder) and (
            not self._shows or self._shows(path, is_folder)
        )

    def find(self, typed: str, is_folder: bool, exactly: bool = False) -> Parts:
        """The path that a caller means. What is not allowed is refused alike, there or not."""
        if self.real(parts := self.relative(typed, typed), is_folder) is not None:
            return parts
        if exactly:
            raise ToolError(f"No file {brief(typed)} to read. {self.rule}")
        parts = self.relative(typed, _DECORATION.sub("", typed[:4096]).replace("\\", "/"))
        if self.real(parts, is_folder) is not None:
            return parts
        return self._guess(typed, "/".join(parts), is_folder)

    def find_link(self, typed: str) -> tuple[Parts, str]:
        """The file and the anchor that a caller means, by a path or by a link between documents."""
        link = Link.of(typed, self._extensions)
        if link.path == typed:
            return self.find(typed, False), ""
        if not link.is_from_top and self.real(split(typed), False) is not None:
            return split(typed), ""  # The # is part of its name.
        for path in link.path, unquote(link.path):
            if self.real(parts := self.relative(typed, path), False) is not None:
                return parts, link.anchor
        if link.is_from_top:  # It may mean a file outside, so a guess would give the wrong one.
            return self._from_top_of_a_root(typed, link.path), link.anchor
        return self.find(link.path, False), link.anchor

    def real(self, parts: Parts, is_folder: bool) -> Parts | None:
        """Where a path leads, if it exists and both it and that place are allowed."""
        if not self.allows(parts, is_folder):
            return None
        if self._is_above_roots(parts):
            return parts if is_folder else None
        if sys.platform == "win32" and any(map(is_reserved, parts)):
            return None
        try:
            root, inner = self.locate(parts)
            path, mode = root, stat.S_IFDIR
            for part in inner:
                mode = os.lstat(path := f"{path}{os.sep}{part}").st_mode
                if stat.S_ISLNK(mode) or not HAS_DESCRIPTORS:
                    path = os.path.realpath(os.path.join(root, *inner), strict=True)
                    target = split(os.path.relpath(path, root).replace(os.sep, "/"))
                    parts = parts[: -len(inner)] + target
                    mode = os.stat(path).st_mode if self.allows(parts, is_folder) else 0
                    break
        except (OSError, ValueError, KeyError):
            return None
        return parts if (stat.S_ISDIR if is_folder else stat.S_ISREG)(mode) else None

    def tops(self) -> list[str]:
        """The folders on disk that hold all that is served. Some may not exist."""
        if not self._folders or () in self._folders:
            return list(self.roots.values())
        own = [parts for parts in self._folders if "" in self.roots or parts[0] in self.roots]
        return [os.path.join(root, *inner) for root, inner in map(self.locate, own)]

    def places_of(self, path: str) -> list[Parts]:
        """Where a path on disk is in the tree, allowed or not. Roots may overlap."""
        return [
            split(name + path[len(root.rstrip(os.sep)) :].replace(os.sep, "/"))
            for name, root in self.roots.items()
            if f"{path}{os.sep}".startswith(os.path.join(root, ""))
        ]

    def status(self, parts: Parts) -> os.stat_result:
        """A file's size and times. Raises ToolError if it cannot be read."""
        file = self.open(parts)
        try:
            return os.stat(file)
        finally:
            _close(file)

    def open(self, parts: Parts, is_folder: bool = False) -> Folder:
        """Opens a part at a time, so that a link put in place after the check leads nowhere."""
        found: Folder = ""
        try:
            if (real := self.real(parts, is_folder)) is None:
                raise FileNotFoundError(0, "it is gone")
            if self._is_above_roots(real):
                return found
            found, real = self.locate(real)
            for part in (real or (".",)) if is_folder else real[:-1]:
                found, above = _open_folder(found, part), found
                _close(above)
            if not is_folder:
                found, above = open_file(found, real[-1]), found
                _close(above)
                if not stat.S_ISREG(os.fstat(found).st_mode):
                    raise OSError(0, "it is not a plain file")
        except OSError as error:
            _close(found)
            raise ToolError(f"Cannot open {brief('/'.join(parts))}: {error.strerror}.") from None
        return found

    @contextlib.contextmanager
    def listed(self, parts: Parts) -> Iterator[tuple[Folder, Entries]]:
        folder = self.open(parts, True)
        try:
            yield folder, self._entries(folder, parts)
        finally:
            _close(folder)

    def walk(self, parts: Parts = ()) -> Iterator[tuple[Parts, Folder, Entries]]:
        """Each folder, open, with its entries. A linked folder is met at its real place only."""
        unvisited = [parts]
        while unvisited:
            parts = unvisited.pop()
            with (
                contextlib.suppress(ToolError, PermissionError),
                self.listed(parts) as (folder, entries),
            ):
                unvisited += [
                    (*parts, name)
                    for name in reversed(entries.folders)
                    if name not in entries.links
                ]
                yield parts, folder, entries

    def paths(self, folders: bool = False) -> Iterator[str]:
        for parts, _, entries in self.walk():
            names = entries.folders if folders else entries.files
            yield from ("/".join((*parts, name)) for name in names)

    def _from_top_of_a_root(self, typed: str, path: str) -> Parts:
        """A document does not know the name of its root, so its links lack that name."""
        spellings = {self.relative(typed, one) for one in (path, unquote(path))}
        places = [(name, *parts) for name in self.roots if name for parts in spellings]
        fitting = sorted(parts for parts in places if self.real(parts, False) is not None)
        if not fitting:
            raise ToolError(f"{brief(typed)} is not allowed. {self.rule}")
        if len(fitting) > 1:
            choices = ", ".join("/".join(parts) for parts in fitting)
            raise ToolError(f"{brief(typed)} matches several paths. Choose one of: {choices}.")
        return fitting[0]

    def _is_above_roots(self, parts: Parts) -> bool:
        return not parts and "" not in self.roots

    def locate(self, parts: Parts) -> tuple[str, Parts]:
        """The root that holds a path, and the path within it. KeyError if there is none."""
        if "" in self.roots:
            return self.roots[""], parts
        return self.roots[parts[0]], parts[1:]

    def _is_listed(self, folder: Parts, or_on_the_way: bool) -> bool:
        return not self._folders or any(
            folder[: len(one)] == (one[: len(folder)] if or_on_the_way else one)
            for one in self._folders
        )

    def relative(self, typed: str, text: str) -> Parts:
        """The parts of `text`. Raises ToolError, which quotes `typed`, if it could lead outside."""
        parts = split(text)
        if ".." in parts or "\0" in text or (parts and (text[0] == "/" or text[1:3] == ":/")):
            raise ToolError(f"{brief(typed)} is not allowed. {self.rule}")
        return parts

    def _entries(self, folder: Folder, parts: Parts) -> Entries:
        if self._is_above_roots(parts):
            return Entries(
                [name for name in sorted(self.roots) if self.real((name,), True)], [], set()
            )
        files, others = self._scanner.scan(folder)
        if not self._is_listed(parts, False):
            files = []
        if (real := self.real(parts, True)) != parts:  # Through a link, both places must allow it.
            files = [
                name for name in files if real is not None and self.allows((*real, name), False)
            ]
        if self._shows:
            files = [name for name in files if self._shows("/".join((*parts, name)), False)]
        targets = {name: self.real((*parts, name), True) for name in others}
        folders = [name for name in others if targets[name] is not None]
        linked = [name for name in others if self.real((*parts, name), False) is not None]
        # Not `islink`, which misses a junction on Windows.
        links = {name for name in folders if targets[name] != (*(real or ()), name)} | set(linked)
        return Entries(folders, sorted(files + linked) if linked else files, links)

    def _guess(self, typed: str, text: str, is_folder: bool) -> Parts:
        wanted, own = _folded(unquote(text)), _folded(os.path.basename(self.roots.get("", "")))
        if is_folder and wanted == own:
            return ()
        known = [(_folded(path), path) for path in self.paths(is_folder)]
        fitting = [path for key, path in known if wanted in (key, f"{own}/{key}")]
        # Then without its extension, or without the folders above it.
        fitting = fitting or [
            path
            for key, path in known
            if any(f"/{one}".endswith(f"/{wanted}") for one in (key, os.path.splitext(key)[0]))
        ]
        if len(fitting) == 1:
            return tuple(fitting[0].split("/"))
        if fitting:
            raise ToolError(
                f"{brief(typed)} matches several paths. Choose one of: {', '.join(fitting[:20])}."
            )
        near = difflib.get_close_matches(
            text[:200], [path for _, path in itertools.islice(known, 2000)]
        )
        hint = f" Similar: {', '.join(near)}." if near else ""
        raise ToolError(
            f"No {'folder' if is_folder else 'file'} {brief(typed)} to read.{hint} {self.rule}"
        )


def open_file(folder: Folder, name: str, flags: int = 0) -> int:
    if isinstance(folder, str):
        return os.open(f"{folder}/{name}", _FLAGS | flags)
    return os.open(name, _FLAGS | flags, dir_fd=folder)


def file_status(folder: Folder, name: str) -> os.stat_result:
    """The size and times of an entry of an open folder."""
    if isinstance(folder, str):
        return os.lstat(f"{folder}/{name}")
    return os.lstat(name, dir_fd=folder)


def _open_folder(parent: Folder, name: str) -> Folder:
    return open_file(parent, name, os.O_DIRECTORY) if HAS_DESCRIPTORS else f"{parent}/{name}"


def _close(folder: Folder) -> None:
    if isinstance(folder, int):
        os.close(folder)


def is_reserved(name: str) -> bool:
    """Whether this is Windows, and it would not take the name for that of a file."""
    return sys.platform == "win32" and bool(_NOT_ON_WINDOWS.search(name))


def split(path: str) -> Parts:
    """The names in a path."""
    return tuple([part for part in path.split("/") if part not in ("", ".")])


def _folded(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).translate(_LOOKALIKES).casefold().split())
