"""What each tool would change. Nothing here writes. The docstrings are the tools' descriptions."""

import os
from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from ferrule.core import matching
from ferrule.core.errors import ToolError
from ferrule.sources.files.tools import File
from ferrule.sources.files.writing import disk, locating, reverting
from ferrule.sources.files.writing.change import Change, Place
from ferrule.sources.files.writing.content import BOM, Content, with_plain_ends
from ferrule.sources.files.writing.places import Places
from ferrule.sources.files.writing.record import Record


class Planner:
    """Plans one caller's change. `find_record` gives one of its earlier ones by id."""

    def __init__(
        self,
        places: Places,
        may_read: Callable[[str], bool],
        encoding: str,
        find_record: Callable[[str], Record],
    ) -> None:
        self._places = places
        self._encoding = encoding
        self._may_read = may_read
        self._find_record = find_record

    def create_file(self, path: File, text: str) -> Change:
        """Create a new text file, and any folders that it needs. It never overwrites a file.

        Args:
            text: All the text of the file.
        """
        place = self._places.vacant(path)
        return Change(place, None, self._content(place, b"").with_exactly(text))

    def edit_file(self, path: File, old: str, new: str) -> Change:
        """Replace one piece of text in a file. The rest of the file stays as it is.

        Args:
            old: The text to replace, exactly as read_markdown shows it. It must occur only once,
                so include enough of the text around it.
            new: The text to put in its place. An empty one deletes it.
        """
        place = self._places.existing(path, follows_link=True)
        if old.startswith(BOM):
            old, new = old.removeprefix(BOM), new.removeprefix(BOM)
        old, new = with_plain_ends(old), with_plain_ends(new)
        if not old:
            raise ToolError("old is empty. Quote the text to replace, or use append_to_file.")
        if old == new:
            raise ToolError("old and new are the same, so there is nothing to change.")
        file = _read_to_edit(place)
        content = self._content(place, file.data)
        found = locating.only_occurrence(place.path, content.text, old, self._may_read(place.path))
        return Change(place, file.data, content.edited(found, old, new), file.attributes)

    def append_to_file(self, path: File, text: str, heading: str | None = None) -> Change:
        """Add lines at the end of an existing file, or at the end of one of its sections.

        Args:
            text: The lines to add. Begin with an empty line to start a new paragraph.
            heading: Add to the section under this heading, after its subsections. If two
                headings are the same, add those above it: "Setup > Notes".
        """
        place = self._places.existing(path, follows_link=True)
        if not text:
            raise ToolError("text is empty, so there is nothing to add.")
        file = _read_to_edit(place)
        content = self._content(place, file.data)
        position, lines = locating.addition(
            place.path, content.text, with_plain_ends(text), heading, self._may_read(place.path)
        )
        after = content.replaced(position, position, lines)
        return Change(place, file.data, after, file.attributes)

    def move_file(self, path: File, to: str) -> Change:
        """Move or rename a file. It never overwrites a file, and does not update links to it.

        Args:
            to: The new path, with the file's name. Missing folders are created.
        """
        place = self._places.existing(path, follows_link=False)
        target = self._places.vacant(to, moved=place)
        file = disk.read(place)
        return Change(place, file.data, file.data, file.attributes, target)

    def delete_file(self, path: File) -> Change:
        """Delete a file. undo_change can bring it back."""
        place = self._places.existing(path, follows_link=False)
        file = disk.read(place)
        return Change(place, file.data, None, file.attributes)

    def undo_change(self, change: Annotated[str, Field(max_length=100)]) -> Change:
        """Undo one of your changes to a file. Later changes stay; if they cannot, it is refused.

        An undo is a change too, and can be undone.

        Args:
            change: The id that the tool which made the change returned.
        """
        record = self._find_record(change.strip())
        header = record.header
        place = self._places.recorded(header.path)
        if record.after is None and not header.to:
            _require_vacant(place)
            return Change(place, None, record.before, header.attributes, undoes=header.id)

        source, to = place, None
        if header.to:
            source, to = self._places.recorded(header.to), place
        if not os.path.isfile(source.on_disk) or os.path.islink(source.on_disk):
            raise _blocked(f"{source.path} has been moved or deleted since")
        if to:
            _require_vacant(to)
            file = disk.read(source)
            after: bytes | None = file.data
        elif record.before is None:
            file = disk.read(source)
            after = None
            if file.data != record.after:
                raise _blocked(f"{source.path} has changed since it was created")
        else:
            file = _read_to_edit(source)
            after = self._without_edit(source, record.before, record.after or b"", file.data)
        spare_folders = tuple(header.made_folders)
        return Change(source, file.data, after, file.attributes, to, header.id, spare_folders)

    def _without_edit(self, place: Place, before: bytes, after: bytes, now: bytes) -> bytes:
        if now == after:
            return before
        old, new, current = (self._content(place, data) for data in (before, after, now))
        if current.text == old.text:
            raise ToolError(f"{place.path} is already as it was before that change.")
        if max(one.text.count("\n") for one in (old, new, current)) > matching.MOST_LINES:
            raise ToolError(
                f"{place.path} has changed again since, and has too many lines to compare. "
                "Undo the later changes first, or use edit_file."
            )
        data = reverting.reverted(old, new, current)
        if data is None:
            raise _blocked(
                f"the same text of {place.path} has changed again since, or cannot be told from "
                "later text"
            )
        return data

    def _content(self, place: Place, data: bytes) -> Content:
        return Content(place.path, data, self._encoding)


def _read_to_edit(place: Place) -> disk.Snapshot:
    file = disk.read(place)
    if file.name_count > 1:
        raise ToolError(
            f"{place.path} has a hard link, which would keep the old text after an edit. "
            "Its owner must replace the link with a copy or a symbolic link first."
        )
    return file


def _require_vacant(place: Place) -> None:
    folder, name = os.path.split(place.on_disk)
    if os.path.lexists(place.on_disk) and name in os.listdir(folder):
        raise _blocked(f"there is another {place.path} now")


def _blocked(reason: str) -> ToolError:
    return ToolError(
        f"Nothing was undone, because {reason}, and that later change would be lost. "
        "Undo the later change first, or make the correction yourself."
    )
