"""The author's claims that something works, and what its event stream shows of each."""

import operator
from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from pydantic import Field

from relook.adapters.providers.base import ExecutedCommand
from relook.engine.values import Text, Value
from relook.workflows.core.replies import ReplyModel
from relook.workflows.findings.evidence import CommandEvidence, find_command_evidence
from relook.workflows.modes.ultimate.shell_patterns import is_always_successful, is_exit_code_masked

Grade = Literal[
    "verified end-to-end",
    "render verified",
    "focused test passed",
    "static checks passed",
    "assumption",
    "not run",
    "blocked",
]
GRADES: tuple[Grade, ...] = get_args(Grade)  # From the highest to the lowest.
HIGHEST_GRADE = GRADES[0]
PROVEN_GRADES = GRADES[: GRADES.index("assumption")]

# "read-only" is a successful command that only reads files. "unknown" is one that ran, but whose
# exit code is not known, or that failed only because of its environment.
CommandOutcome = Literal["passed", "read-only", "failed", "unknown", "unobserved"]


class Claim(ReplyModel):
    claim: Text
    command: str | None = Field(None, description="Exactly as you ran it, after your last edit")
    grade: Grade
    failed: bool = Field(default=False, description="You ran the command, and it failed")

    @property
    def subject(self) -> str:
        """The command, or else the text. Claims with the same subject share one evidence record."""
        return (self.command or "").strip() or self.claim


class ClaimObservation(Value):
    claim: Claim
    outcome: CommandOutcome
    basis: str  # Explains `outcome` to the user.
    is_blocked_by_environment: bool = Field(default=False, exclude_if=operator.not_)


def get_lowest_grade(*grades: Grade) -> Grade:
    return max(grades, key=GRADES.index)


def check_claims(
    claims: Iterable[Claim], executed: Sequence[ExecutedCommand] | None
) -> tuple[ClaimObservation, ...]:
    """Return an observation of the last of `claims` on each subject.

    `executed` has the commands in the provider's event stream, and is None if it has no stream.
    """
    claims_by_subject = {claim.subject: claim for claim in claims}
    return tuple(_observe_claim(claim, executed) for claim in claims_by_subject.values())


def _observe_claim(claim: Claim, executed: Sequence[ExecutedCommand] | None) -> ClaimObservation:
    evidence = find_command_evidence(ExecutedCommand(claim.command or "", None, ""), executed)
    outcome, basis = _classify_claim(claim, evidence)
    if outcome == "failed" and not claim.failed and evidence and (error := evidence.blocking_error):
        basis = f"the run failed because of its environment: {error}"
        return ClaimObservation(
            claim=claim, outcome="unknown", basis=basis, is_blocked_by_environment=True
        )
    return ClaimObservation(claim=claim, outcome=outcome, basis=basis)


def _classify_claim(claim: Claim, evidence: CommandEvidence | None) -> tuple[CommandOutcome, str]:
    """Return the outcome of the claim's command, and its basis."""
    if claim.failed:
        return "failed", "the author reports that it failed"
    if not claim.command or is_always_successful(claim.command):
        return "unobserved", "the claim names no command that can fail"
    if not evidence:
        return "unobserved", "the event stream shows no such command"
    if not evidence.is_observed:
        return "unobserved", "self-reported: the provider has no event stream"
    exit_code = evidence.own_exit_code
    if exit_code is None or (exit_code == 0 and is_exit_code_masked(claim.command)):
        return "unknown", "the event stream shows the command, but not its exit code"
    if exit_code == 0 and evidence.is_read_only:
        return "read-only", "the event stream shows the command, but it only reads files"
    return "failed" if exit_code else "passed", f"the event stream shows exit code {exit_code}"
