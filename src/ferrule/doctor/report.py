"""What the doctor found."""

from dataclasses import dataclass, field
from typing import Literal

from ferrule.wire.messages import Json

Side = Literal["client", "server", "proxy"]
STEPS = ("reach", "path", "headers", "auth", "revisions", "handshake", "lists", "tools")
# Advice that matters less than all other advice, from the worse to the mildest.
_MILD = (
    "modern-only",
    "old-transport",
    "name",
    "unportable",
    "strict-result",
    "origin",
    "tokens",
    "description",
    "parameters",
    "depth",
    "accept",
    "initialized",
    "parameter-description",
)


@dataclass
class Finding:
    """One fault or piece of advice, with its fix."""

    step: str
    # A stable name, under which docs/troubleshooting.md lists it.
    code: str
    side: Side
    problem: str
    fix: str
    severity: Literal["fault", "advice"] = "fault"
    # Trace records that show it.
    exchange: list[Json] = field(default_factory=list)
    # The name of the tool that it concerns, if it concerns one.
    tool: str | None = None


@dataclass
class Report:
    """The steps that were reached, and all findings."""

    # What was seen at each step that was reached.
    steps: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    @property
    def faults(self) -> int:
        """How many findings are faults."""
        return sum(one.severity == "fault" for one in self.findings)

    def by_kind(self) -> list[list[Finding]]:
        """The findings, grouped by severity and code. The worst group is first."""
        groups: dict[tuple[str, str], list[Finding]] = {}
        for finding in sorted(self.findings, key=_rank):
            groups.setdefault((finding.severity, finding.code), []).append(finding)
        return list(groups.values())

    def status(self, step: str) -> str:
        """The worst result of a step: fault, advice or ok."""
        severities = {one.severity for one in self.findings if one.step == step}
        if "fault" in severities:
            return "fault"
        return "advice" if severities else "ok"


def _rank(finding: Finding) -> tuple[bool, int, int]:
    is_advice = finding.severity == "advice"
    mildness = _MILD.index(finding.code) if is_advice and finding.code in _MILD else -1
    return is_advice, mildness, STEPS.index(finding.step)
