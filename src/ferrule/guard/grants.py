"""What a caller's roles add up to."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from ferrule.core.call import Caller, Kind
from ferrule.guard import settings
from ferrule.guard.rules import Check, Patterns
from ferrule.wire.messages import Json

Checks = dict[str, Check]


class Terms(NamedTuple):
    # The rules of each role that allows a tool.
    alternatives: list[Checks]
    needs_confirmation: bool


class _Role:
    def __init__(self, role: settings.Role, tenant: str | None) -> None:
        self.resources = Patterns(role.resources, tenant)
        self.allows: dict[Kind, Callable[[str], bool]] = {
            "tool": Patterns(role.tools, tenant).fit,
            "prompt": Patterns(role.prompts, tenant).fit,
            "resource": self.resources.fit_uri,
        }
        self.arguments = {
            tool: {name: Check(rule, tenant) for name, rule in rules.items()}
            for tool, rules in role.arguments.items()
        }


class _View(NamedTuple):
    of_files: list[Check]
    of_folders: list[Check]
    uris: Patterns | None

    def shows(self, path: str, is_folder: bool, scheme: str) -> bool:
        if is_folder:
            return all(check.leads_to(path) for check in (*self.of_files, *self.of_folders))
        return (
            all(check.passes(path) for check in self.of_files)
            and all(check.passes(path.rpartition("/")[0] or ".") for check in self.of_folders)
            and (not self.uris or self.uris.fit(scheme + path))
        )


class Grant:
    """Whatever one of the roles allows, under that role's own rules."""

    def __init__(
        self, roles: list[settings.Role], policy: settings.Policy, tenant: str | None
    ) -> None:
        self.is_empty = not roles
        self._roles = [_Role(role, tenant) for role in roles]
        self.terms = functools.lru_cache(maxsize=256)(self._terms)
        self._confirm = Patterns([name for one in (policy, *roles) for name in one.confirm], tenant)
        rates = [settings.parse_rate(role.rate) for role in roles if role.rate]
        usual = settings.parse_rate(policy.rate) if policy.rate else None
        self.rate = max(rates, key=lambda rate: rate[0] / rate[1], default=usual)

    def allows(self, kind: Kind, name: str) -> bool:
        return any(role.allows[kind](name) for role in self._roles)

    def shows_template(self, template: str) -> bool:
        return any(role.resources.may_fit(template) for role in self._roles)

    def _terms(self, tool: str) -> Terms:
        alternatives = [
            role.arguments.get(tool, {}) for role in self._roles if role.allows["tool"](tool)
        ]
        return Terms(alternatives, self._confirm.fit(tool))

    def confinement(
        self, kind: Kind, name: str, takes_file: Collection[str], takes_folder: Collection[str]
    ) -> Callable[[str, bool], bool] | None:
        """Whether a path, of a folder or not, may be seen through `name`. None if all may.

        A role's rule on the `path` of one of these tools confines it in every way to the files.
        For resources, `name` is what comes before a path in its URI.
        """
        sure, conditional = list[_View](), list[_View]()
        for role in self._roles:
            if kind == "resource" or role.allows[kind](name):
                of_files, of_folders = (
                    [check for tool in tools if (check := role.arguments.get(tool, {}).get("path"))]
                    for tools in (takes_file, takes_folder)
                )
                view = _View(of_files, of_folders, role.resources if kind == "resource" else None)
                # A role with rules on other arguments may not be the one that allowed this call.
                depends = kind == "tool" and role.arguments.get(name, {}).keys() - {"path"}
                (conditional if depends else sure).append(view)
        if not all(map(any, sure)):
            return None
        views, enough = (conditional, all) if conditional and not sure else (sure, any)
        return lambda path, is_folder: enough(one.shows(path, is_folder, name) for one in views)


def broken_rule(alternatives: list[Checks], values: Json) -> str | None:
    """None if the arguments satisfy all the rules of one role."""
    problem = None
    for checks in alternatives:
        for name, check in checks.items():
            if not check.passes(values.get(name)):
                problem = problem or f"For this caller, {name} must {check}."
                break
        else:
            return None
    return problem


def granting(
    roles: Mapping[str, settings.Role], policy: settings.Policy
) -> Callable[[Caller], Grant]:
    """Where no role is defined, everything is allowed."""
    everything = [settings.Role(tools=["*"], resources=["*"], prompts=["*"])]

    @functools.lru_cache(maxsize=1024)
    def grant(names: tuple[str, ...], tenant: str | None) -> Grant:
        own = [roles[name] for name in names if name in roles]
        return Grant(own if roles else everything, policy, tenant)

    return lambda caller: grant(caller.roles, caller.tenant)
