"""Why a caller's roles allow something or not, in words."""

from collections.abc import Mapping

from ferrule.core.caller import Caller
from ferrule.guard import settings
from ferrule.guard.grants import Grant, Grants, denied_by
from ferrule.wire.messages import Kind


class Explainer:
    """It only explains. Whether a thing is allowed is for the policy to say."""

    def __init__(
        self, caller: Caller, roles: Mapping[str, settings.Role], policy: settings.Policy
    ) -> None:
        held = {name: roles[name] for name in caller.roles if name in roles}
        self._has_roles = bool(roles)
        self.grant = Grants(roles, policy).of(caller)
        self._grants = {name: Grant([role], policy, caller.tenant) for name, role in held.items()}
        self._denials = {name: denied_by([role], caller.tenant) for name, role in held.items()}

    def why(self, kind: Kind, name: str, is_allowed: bool) -> str:
        """The reason for the policy's verdict on a tool, a prompt, a URI or a template."""
        allowing = [role for role, grant in self._grants.items() if _allows(grant, kind, name)]
        if is_allowed:
            return self._why_allowed(kind, name, allowing)
        denying = [role for role, denied in self._denials.items() if denied.match(name)]
        if kind == "tool" and denying:
            return f"denied by role {', '.join(denying)}"
        if allowing or not self._has_roles:
            return "hidden by a predicate or middleware"
        return "no role allows it"

    def _why_allowed(self, kind: Kind, name: str, allowing: list[str]) -> str:
        if not self._has_roles:
            reason = "no roles are defined"
        elif not allowing:
            reason = "allowed together with other tools"
        else:
            reason = "; or ".join(self._with_rules(role, kind, name) for role in allowing)
        if kind == "tool" and self.grant.needs_confirmation(name):
            reason += "; the user must confirm"
        return reason

    def _with_rules(self, role: str, kind: Kind, name: str) -> str:
        demands = [
            f"{argument} must {check}"
            for checks in (
                self._grants[role].rules_for(name).alternatives if kind == "tool" else []
            )
            for argument, check in checks.items()
        ]
        return f"role {role}, and {', '.join(demands)}" if demands else f"role {role}"


def _allows(grant: Grant, kind: Kind, name: str) -> bool:
    if kind == "resource" and "{" in name:
        return grant.shows_template(name)
    return grant.allows(kind, name)
