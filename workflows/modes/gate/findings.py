"""The gate's tracked finding, and the verdict that a review's findings imply."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

from relook.workflows.findings.reproducers import Reproducer
from relook.workflows.findings.tracking import TrackedFinding


class TrackedGateFinding(TrackedFinding):
    """A finding with the bounds of its repair. It is stored in the receipt, not as a record."""

    reachability: str  # The path from a real entry point to the quoted lines.
    is_fixable: bool  # False if it needs a redesign or the user's decision.
    write_set: tuple[str, ...]  # The files that its repair may change.
    seit_refs: tuple[str, ...]  # The ids of the plan's proof cases that it breaks.
    reproducer: Reproducer | None = None

    @property
    def priority(self) -> str:
        """The severity as P0 (blocker) to P3 (nit)."""
        return f"P{self.finding.severity.rank}"


class GateVerdict(StrEnum):
    ACCEPT = "ACCEPT"
    ACCEPT_WITH_FINDINGS = "ACCEPT_WITH_FINDINGS"
    REPAIR_REQUIRED = "REPAIR_REQUIRED"
    BLOCK = "BLOCK"


def select_serious_findings(findings: Iterable[TrackedGateFinding]) -> list[TrackedGateFinding]:
    """Return the P0 and P1 findings, which the candidate cannot pass with."""
    return [tracked for tracked in findings if tracked.finding.is_serious]


def derive_verdict(findings: Sequence[TrackedGateFinding]) -> tuple[GateVerdict, str | None]:
    """Return the verdict on a candidate that introduced `findings`, and the reason for a BLOCK."""
    serious_findings = select_serious_findings(findings)
    unfixable = [
        f"{tracked.id} ({tracked.priority}, {tracked.finding.source_location})"
        for tracked in serious_findings
        if not tracked.is_fixable
    ]
    if unfixable:
        return GateVerdict.BLOCK, f"no bounded repair can fix {', '.join(unfixable)}"
    if serious_findings:
        return GateVerdict.REPAIR_REQUIRED, None
    return GateVerdict.ACCEPT_WITH_FINDINGS if findings else GateVerdict.ACCEPT, None
