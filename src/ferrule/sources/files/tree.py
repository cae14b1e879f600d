"""The one way to a file: every rule on what may be seen is applied here."""

import contextlib
import difflib
import itertools
import os
import re
import stat
import unicodedata
from collections.abc import Iterator
from urllib.parse import unquote

from ferrule.core.errors import SetupError, ToolError
from ferrule.sources.settings import Files
from ferrule.wire.errors import brief

Parts = tuple[str, ...]
# An open folder: its descriptor, or on Windows, which has none, its path.
Folder = int | str

# No link is followed, and a pipe cannot make the open wait.
_FLAGS = os.O_RDONLY | sum(
    getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY")
)
_HAS_DESCRIPTORS = os.open in os.supports_dir_fd
_DECORATION = re.compile(r"""^[\s"'`]*(\[(FILE|DIR)\]\s*)?|[\s"'`]*$""")
_LOOKALIKES = str.maketrans("‘’“”‐–—。", "''\"\"---.")


class Tree:
    def __init__(self, settings: Files) -> None:
        self.root = os.path.realpath(settings.root)
        self._hidden = settings.hidden
        self._extensions = tuple(settings.extensions)
        self._folders = [
            tuple(filter(None, one.replace("\\", "/").removeprefix("./").split("/")))
            for one in settings.folders
        ]
        self._folders = [() if one == (".",) else one for one in self._folders] or [()]
        for parts in ((), *self._folders):
            if not os.path.isdir(folder := os.path.join(self.root, *parts)):
                raise SetupError(
                    f"{folder} is not a folder. Correct root or folders under [files]."
                )
        inside = f" under {', '.join(settings.folders)}" if settings.folders else ""
        self._rule = (
            "Give a path relative to the served folder, as list_dir shows it: "
            f"{', '.join(self._extensions)} files{inside}{'' if self._hidden else ', not hidden'}."
        )

    def allows(self, parts: Parts, is_folder: bool) -> bool:
        if ".." in parts or (not self._hidden and any(part.startswith(".") for part in parts)):
            return False
        if is_folder:  # The way to an allowed folder is shown too.
            return any(parts[: len(one)] == one[: len(parts)] for one in self._folders)
        inside = any(parts[:-1][: len(one)] == one for one in self._folders)
        return inside and bool(parts) and parts[-1].lower().endswith(self._extensions)

    def find(self, typed: str, is_folder: bool) -> Parts:
        """The path that a caller means. What is not allowed is refused alike, there or not."""
        for text in dict.fromkeys([typed, _DECORATION.sub("", typed[:4096]).replace("\\", "/")]):
            parts = tuple(part for part in text.split("/") if part not in ("", "."))
            if (
                ".." in parts
                or "\0" in text
                or (parts and (text[0] == "/" or re.match(r"\w:/", text)))
            ):
                raise ToolError(f"{brief(typed)} is not allowed. {self._rule}")
            if self._real(parts, is_folder) is not None:
                return parts
        return self._guess(typed, "/".join(parts), is_folder)

    @contextlib.contextmanager
    def opened(self, parts: Parts, is_folder: bool = False) -> Iterator[Folder]:
        """Opens a part at a time, so that a link put in place after the check leads nowhere."""
        with contextlib.ExitStack() as stack:
            try:
                if (real := self._real(parts, is_folder)) is None:
                    raise FileNotFoundError(0, "it is gone")
                found = stack.enter_context(_folder(None, self.root))
                for part in real if is_folder else real[:-1]:
                    found = stack.enter_context(_folder(found, part))
                if not is_folder:
                    stack.callback(os.close, found := open_file(found, real[-1]))
                    if not stat.S_ISREG(os.fstat(found).st_mode):
                        raise OSError(0, "it is not a plain file")
            except OSError as error:
                raise ToolError(
                    f"Cannot open {brief('/'.join(parts))}: {error.strerror}."
                ) from None
            yield found

    def entries(self, folder: Folder, parts: Parts) -> list[tuple[str, bool, bool]]:
        """Each visible name in order, whether it is a folder, and whether it is a link."""
        found, files_allowed = [], self.allows((*parts, f"a{self._extensions[0]}"), False)
        with os.scandir(folder) as listing:
            for entry in listing:
                name = entry.name
                if (name[0] == "." and not self._hidden) or not (
                    name.isprintable() or _is_text(name)
                ):
                    continue
                if entry.is_file(follow_symlinks=False):
                    if files_allowed and name.lower().endswith(self._extensions):
                        found.append((name, False, False))
                elif entry.is_dir(follow_symlinks=False) and _HAS_DESCRIPTORS:
                    found += [(name, True, False)] * self.allows((*parts, name), True)
                else:
                    kinds = [
                        kind
                        for kind in (True, False)
                        if self._real((*parts, name), kind) is not None
                    ]
                    found += [(name, kind, entry.is_symlink()) for kind in kinds]
        return sorted(found)

    def walk(
        self, parts: Parts = ()
    ) -> Iterator[tuple[Parts, Folder, list[tuple[str, bool, bool]]]]:
        """Each folder, open, with its entries. A linked folder is met at its real place only."""
        unvisited = [parts]
        while unvisited:
            parts = unvisited.pop()
            with (
                contextlib.suppress(ToolError, PermissionError),
                self.opened(parts, True) as folder,
            ):
                entries = self.entries(folder, parts)
                unvisited += [
                    (*parts, name)
                    for name, is_folder, is_link in reversed(entries)
                    if is_folder and not is_link
                ]
                yield parts, folder, entries

    def paths(self, folders: bool = False) -> Iterator[str]:
        for parts, _, entries in self.walk():
            yield from (
                "/".join((*parts, name)) for name, is_folder, _ in entries if is_folder == folders
            )

    def _real(self, parts: Parts, is_folder: bool) -> Parts | None:
        """Where a path leads, if it exists and both it and that place are allowed."""
        if not self.allows(parts, is_folder):
            return None
        try:
            real = os.path.realpath(os.path.join(self.root, *parts), strict=True)
            inner = (
                () if real == self.root else tuple(os.path.relpath(real, self.root).split(os.sep))
            )
        except (OSError, ValueError):
            return None
        fits = os.path.isdir(real) if is_folder else os.path.isfile(real)
        return inner if fits and self.allows(inner, is_folder) else None

    def _guess(self, typed: str, text: str, is_folder: bool) -> Parts:
        wanted, own = _folded(unquote(text)), _folded(os.path.basename(self.root))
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
                f"{brief(typed)} fits several. Choose one of: {', '.join(fitting[:20])}."
            )
        near = difflib.get_close_matches(
            text[:200], [path for _, path in itertools.islice(known, 2000)]
        )
        hint = f" Similar: {', '.join(near)}." if near else ""
        raise ToolError(
            f"No {'folder' if is_folder else 'file'} {brief(typed)} to read.{hint} {self._rule}"
        )


def open_file(folder: Folder, name: str) -> int:
    if isinstance(folder, str):
        return os.open(os.path.join(folder, name), _FLAGS)
    return os.open(name, _FLAGS, dir_fd=folder)


@contextlib.contextmanager
def _folder(parent: Folder | None, name: str) -> Iterator[Folder]:
    if not _HAS_DESCRIPTORS:
        yield os.path.join(str(parent or ""), name)
        return
    assert not isinstance(parent, str)
    descriptor = os.open(name, _FLAGS | os.O_DIRECTORY, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _is_text(name: str) -> bool:
    """False for a name that a listing could not show on one line, or at all."""
    return not any(unicodedata.category(character) in ("Cc", "Cs") for character in name)


def _folded(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).translate(_LOOKALIKES).casefold().split())
