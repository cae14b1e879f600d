"""The folder as each caller may see it."""

import functools
import os
from collections.abc import Callable, Collection
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import quote

from ferrule.core.call import Call, scope_of
from ferrule.core.caller import TENANT, Caller, plain_tenant
from ferrule.core.errors import SetupError, ToolError
from ferrule.guard.grants import Grant, Grants, broken_rule
from ferrule.guard.settings import Policy
from ferrule.sources.files.scanner import Scanner
from ferrule.sources.files.settings import Files
from ferrule.sources.files.tree import Tree
from ferrule.wire.messages import Json, Kind

SCHEME = "files:///"

FIND_PASSAGES = "find_passages"
TAKE_A_FILE = ("read_markdown", "count_words", "outline")
TAKE_A_FOLDER = ("list_dir", "search", FIND_PASSAGES)
CHANGE_A_FILE = ("create_file", "edit_file", "append_to_file", "move_file", "delete_file")
# The ways to the text of a file.
_READERS: tuple[tuple[Kind, str], ...] = (
    ("tool", "read_markdown"),
    ("tool", "search"),
    ("tool", FIND_PASSAGES),
    ("prompt", "summarize"),
    ("resource", SCHEME),
)
_NO_ROLES = Grants({}, Policy())

# Whether a path, of a folder or not, is shown.
_Shows = Callable[[str, bool], bool]


class Reader(NamedTuple):
    """A tool, a prompt or a URI through which a file can be read."""

    kind: Kind
    name: str
    # False if a rule on another argument than the path may hold some text back.
    is_whole: bool


class Views:
    """Makes the tree for each caller and each way to the files."""

    def __init__(self, settings: Files, grants: Grants | None) -> None:
        self._settings = settings
        self._grants = grants
        self._scanner = Scanner(tuple(settings.extensions), settings.hidden)
        # The folders that hold every caller's.
        self.tops = [_checked_top(*named, settings) for named in settings.named_roots.items()]
        # The names of tools that this source leaves out, or that a user's own have taken.
        self.not_ours: Collection[str] = ()
        self._cached_tree = functools.lru_cache(maxsize=1024)(self._tree)

    def tree(self, call: Call, kind: Kind, name: str) -> Tree:
        """What a call reaches through a tool, a prompt, or the resources under SCHEME.

        Middleware may choose the tenant's folder, but rules hold for the caller as identified.
        """
        # Not cached, since a tenant's folder may be made at any time.
        roots = tuple(self._roots_of(call.caller.tenant).items())
        return self._cached_tree(roots, scope_of(call).caller, kind, name)

    def resource_tree(self, call: Call) -> Tree | None:
        """The files that are a caller's resources. None if its tenant has no folder."""
        try:
            return self.tree(call, "resource", SCHEME)
        except ToolError:
            return None

    def offers_passages(self, call: Call) -> bool:
        """Whether `find_passages` is this source's tool, and the caller's roles allow it."""
        if FIND_PASSAGES in self.not_ours:
            return False
        caller = scope_of(call).caller
        return not self._grants or self._grants.of(caller).allows("tool", FIND_PASSAGES)

    def readers_of(self, call: Call, path: str) -> list[Reader]:
        """The ways that a caller's roles give it to the text of a file."""
        grant = (self._grants or _NO_ROLES).of(scope_of(call).caller)
        readers = []
        for kind, name in self._readers(grant):
            if self._confinement(grant, kind, name)(path, False):
                alternatives = grant.rules_for(name).alternatives if kind == "tool" else [{}]
                is_whole = any(checks.keys() <= {"path"} for checks in alternatives)
                full_name = SCHEME + quote(path) if kind == "resource" else name
                readers.append(Reader(kind, full_name, is_whole))
        return readers

    def check_rules(self, call: Call, tool: str, values: Json) -> None:
        """Apply a tool's rules again, to paths whose links have been followed."""
        if self._grants:
            rules = self._grants.of(scope_of(call).caller).rules_for(tool)
            problem = broken_rule(rules.alternatives, values)
            if problem:
                raise ToolError(problem)

    def whole(self, tree: Tree) -> Tree:
        """The same folders, without any role's rules."""
        return Tree(self._settings, tree.roots, self._scanner, None)

    def _tree(
        self, roots: tuple[tuple[str, str], ...], identified: Caller, kind: Kind, name: str
    ) -> Tree:
        shows = None
        if self._grants:
            grant = self._grants.of(identified)
            if kind == "tool" and name not in (*TAKE_A_FILE, *TAKE_A_FOLDER):
                shows = self._write_confinement(grant, name)
            else:
                shows = grant.confinement(kind, name, TAKE_A_FILE, self._ours(TAKE_A_FOLDER))
        return Tree(self._settings, dict(roots), self._scanner, shows)

    def _write_confinement(self, grant: Grant, tool: str) -> _Shows:
        """A caller who can read files may change only those, whichever role lets it write."""
        writes = self._confinement(grant, "tool", tool, self._ours(CHANGE_A_FILE))
        reads = [self._confinement(grant, kind, name) for kind, name in self._readers(grant)]

        def shows(path: str, is_folder: bool) -> bool:
            is_readable = not reads or any(read(path, is_folder) for read in reads)
            return is_readable and writes(path, is_folder)

        return shows

    def _confinement(
        self, grant: Grant, kind: Kind, name: str, more_tools: Collection[str] = ()
    ) -> _Shows:
        takes_file = [*TAKE_A_FILE, *more_tools]
        shows = grant.confinement(kind, name, takes_file, self._ours(TAKE_A_FOLDER))
        return shows or (lambda path, is_folder: True)

    def _readers(self, grant: Grant) -> list[tuple[Kind, str]]:
        readers = []
        for kind, name in _READERS:
            if kind == "resource":
                is_allowed = grant.shows_template(name)
            else:
                is_allowed = grant.allows(kind, name) and name not in self.not_ours
            if is_allowed:
                readers.append((kind, name))
        return readers

    def _ours(self, tools: Collection[str]) -> list[str]:
        return [name for name in tools if name not in self.not_ours]

    def _roots_of(self, tenant: str | None) -> dict[str, str]:
        tenant = plain_tenant(tenant)
        roots = {}
        for name, root in self._settings.named_roots.items():
            if TENANT not in root:
                roots[name] = root
            elif tenant and os.path.isdir(own := root.replace(TENANT, tenant)):
                roots[name] = own
        if not roots:
            raise ToolError("There is no folder for this caller's tenant.")
        return roots


def _checked_top(name: str, root: str, settings: Files) -> str:
    """The folder that holds a root for every tenant. It must exist, as must the named folders."""
    shared, by_tenant, _ = root.partition(TENANT)
    top = os.path.realpath(os.path.dirname(shared) if by_tenant else shared)
    if not os.path.isdir(top):
        raise SetupError(f"{top} is not a folder. Create it, or name another folder.")
    for key, folders in ("folders", settings.folders), ("write", settings.write):
        for folder in folders:
            parts = PurePosixPath(folder.replace("\\", "/").lstrip("/")).parts
            if name and parts and parts[0] not in settings.roots:
                names = ", ".join(settings.roots)
                raise SetupError(f"{key} has {folder!r}. Begin it with a name in roots: {names}.")
            if not by_tenant and (not name or parts[:1] == (name,)):
                needed = os.path.join(top, *parts[1:] if name else parts)
                if not os.path.isdir(needed):
                    raise SetupError(f"{needed} is not a folder. Create it, or correct {key}.")
    return top
