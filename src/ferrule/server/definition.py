"""All that an author has said about a server. `build` makes applications from it."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ferrule.core.call import Middleware, Predicate
from ferrule.core.limits import Limits
from ferrule.registry.discovery import About
from ferrule.server.catalog import Catalog
from ferrule.server.provider import Lifespan
from ferrule.server.tools import LONGEST_NAME
from ferrule.wire.messages import ENTRY_KINDS, EntryKind


class Member(NamedTuple):
    """A server, as a part of one that includes it."""

    definition: "Definition"
    prefix: str

    def prefix_for(self, kind: EntryKind) -> str:
        """URIs stay as they are, because results and resources link to them."""
        return self.prefix if kind in ("tool", "prompt") else ""


@dataclass(eq=False)
class Definition:
    """A server's functions and options, with nothing that belongs to one run of it."""

    about: About
    # The file that defines the server. With the name, it tells this server's store from others'.
    origin: str
    lifespan: Lifespan | None = None
    ignored_arguments: frozenset[str] = frozenset()
    limits: Limits = field(default_factory=Limits)
    catalog: Catalog = field(default_factory=Catalog)
    middleware: list[Middleware] = field(default_factory=list)
    predicates: list[Predicate] = field(default_factory=list)
    dependency_overrides: dict[Any, Any] = field(default_factory=dict)
    # The servers that it includes directly.
    included: list[Member] = field(default_factory=list)
    # The applications that serve it now. Their middleware, predicates and members are fixed.
    running: set[object] = field(default_factory=set)

    @property
    def name(self) -> str:
        """The name that its author gave."""
        return str(self.about.info["name"])

    def members(self, prefix: str = "") -> list[Member]:
        """Itself and all that it includes, at any depth. Each comes before those it includes."""
        members = [Member(self, prefix)]
        for definition, own_prefix in self.included:
            members += definition.members(prefix + own_prefix)
        return members

    def include(self, other: "Definition", prefix: str) -> None:
        """Raises ValueError for a cycle or a clash, and then nothing has changed."""
        if not re.fullmatch(r"[\w./-]*", prefix):
            raise ValueError(
                'a prefix may have only letters, digits, _, - and dots, as in "billing_"'
            )
        added = other.members(prefix)
        if any(member.definition is self for member in added):
            raise ValueError(f"{self.name!r} would then include itself")
        if Member(other, prefix) in self.included:
            raise ValueError("it is already included")
        namespaces = {self, *self.catalog.namespaces}
        self.included.append(Member(other, prefix))
        try:
            for namespace in namespaces:
                namespace.check_names()
        except ValueError:
            self.included.pop()
            raise
        for member in self.members():
            member.definition.catalog.namespaces.update(namespaces)

    def check_names(self) -> None:
        """Raise ValueError if two members have one public name, or a name is too long."""
        members = self.members()
        for kind in ENTRY_KINDS:
            holders: dict[str, Member] = {}
            for member in members:
                for entry in member.definition.catalog.entries(kind):
                    name = _public_name(member, kind, entry.name)
                    if holders.setdefault(name, member) is not member:
                        raise _clash(kind, name, member, holders[name])

    def check_new_name(self, catalog: Catalog, kind: EntryKind, name: str) -> None:
        """The same, for an entry that is about to be added to one member's catalog."""
        members = self.members()
        for member in (one for one in members if one.definition.catalog is catalog):
            public_name = _public_name(member, kind, name)
            for other in members:
                prefix = other.prefix_for(kind)
                if other is member or not public_name.startswith(prefix):
                    continue
                if other.definition.catalog.has(kind, public_name.removeprefix(prefix)):
                    raise _clash(kind, public_name, member, other)


def _public_name(member: Member, kind: EntryKind, name: str) -> str:
    name = member.prefix_for(kind) + name
    if kind == "tool" and len(name) > LONGEST_NAME:
        raise ValueError(f"{name!r} has over {LONGEST_NAME} characters; shorten the prefix")
    return name


def _clash(kind: EntryKind, name: str, one: Member, other: Member) -> ValueError:
    fix = "rename one, or use another prefix="
    if kind in ("resource", "template"):
        fix = "change one URI, because a prefix does not apply to URIs"
    owners = f"{other.definition.name!r} and {one.definition.name!r}"
    return ValueError(f"the servers {owners} would both have the {kind} {name!r}; {fix}")
