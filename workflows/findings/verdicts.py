"""A verifier's claim about a finding, and the verdict that relook derives from its evidence."""

import operator
import shlex
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field
from pydantic.json_schema import SkipJsonSchema

from relook.adapters.providers.base import ExecutedCommand
from relook.engine.values import Value, dump_fields, replace_fields
from relook.workflows.core.check_result import MAX_OUTPUT_BYTES
from relook.workflows.core.replies import CaseInsensitive, ReplyModel
from relook.workflows.findings.evidence import Basis, CommandEvidence, find_command_evidence
from relook.workflows.findings.model import Finding, LenientSeverity
from relook.workflows.findings.reproducers import Reproducer
from relook.workflows.findings.status import FindingStatus

NO_RUN_OBSERVED = "the provider's event stream shows no run of the command that the verdict cites"

UnresolvedReason = Literal[
    "needs_a_run",
    "needs_a_file_outside_the_scope",
    "needs_a_product_decision",
    "blocked_by_the_environment",
]


class VerdictStatus(StrEnum):
    REPRODUCED = "reproduced"
    CONFIRMED = "confirmed_by_reading"
    REFUTED = "refuted"
    UNRESOLVED = "unresolved"
    # Only for a finding about a change. The claim is true, but needs no fix in that change.
    PREEXISTING = "pre_existing"
    INTENDED = "intended"
    HARMLESS = "harmless"

    @property
    def is_established(self) -> bool:
        return self in (VerdictStatus.REPRODUCED, VerdictStatus.CONFIRMED)

    @property
    def is_exempt(self) -> bool:
        """Whether the claim is true, but needs no fix in the reviewed change."""
        return self in (VerdictStatus.PREEXISTING, VerdictStatus.INTENDED, VerdictStatus.HARMLESS)

    @property
    def finding_status(self) -> FindingStatus:
        """The status that this verdict gives a finding which nobody has tried to fix."""
        return _FINDING_STATUS_BY_VERDICT[self]


_FINDING_STATUS_BY_VERDICT = frozendict(
    {
        VerdictStatus.REPRODUCED: FindingStatus.ESTABLISHED,
        VerdictStatus.CONFIRMED: FindingStatus.ESTABLISHED,
        VerdictStatus.REFUTED: FindingStatus.REFUTED,
        VerdictStatus.UNRESOLVED: FindingStatus.UNRESOLVED,
        VerdictStatus.PREEXISTING: FindingStatus.NOT_INTRODUCED,
        VerdictStatus.INTENDED: FindingStatus.INTENDED,
        VerdictStatus.HARMLESS: FindingStatus.HARMLESS,
    }
)


def _normalize_status(value: object) -> object:
    """Ignore case, and accept the other spellings of `pre_existing`."""
    if not isinstance(value, str):
        return value
    name = value.lower()
    return VerdictStatus.PREEXISTING if name in ("pre-existing", "preexisting") else name


class ClaimedRun(ReplyModel):
    """A command that a worker says it ran."""

    argv: list[str] = Field(description="The command, exactly as you ran it")
    cwd: str = "."
    exit_status: int | None = None
    output: str = Field(default="", description="The end of its output")
    shows: str = Field(default="", description="What that proves")

    @property
    def command(self) -> str:
        match self.argv:
            case [line] | ["sh" | "bash" | "/bin/sh" | "/bin/bash", "-c" | "-lc", line]:
                return line
        return shlex.join(self.argv)

    def find_evidence(self, executed: Sequence[ExecutedCommand] | None) -> CommandEvidence | None:
        """Return the evidence for this run. `executed` is as for `find_command_evidence`."""
        claimed = ExecutedCommand(self.command, self.exit_status, self.output)
        return find_command_evidence(claimed, executed)


class GradedRun(ClaimedRun):
    """A claimed run, with the exit status and output from the event stream if there is one."""

    truncated: bool
    run_kind: Literal["executed", "documentary"]  # A documentary command only reads files.


class SeverityRevision(ReplyModel):
    severity: LenientSeverity
    rationale: str = ""


class VerdictClaim(ReplyModel):
    """What a verifier replies about one finding."""

    candidate: str = Field(description="The candidate's id")
    status: Annotated[VerdictStatus, BeforeValidator(_normalize_status)]
    rationale: str = Field("", description="What decides it")
    evidence: ClaimedRun | None = None
    revision: SeverityRevision | None = Field(
        None, description="If it is real, but of another severity"
    )
    test_first: str | None = Field(None, description="If it is real: the test to write first")
    reproducer: Reproducer | None = Field(None, description="If it is real, and can be run")
    unresolved_reason: UnresolvedReason | None = None
    needs_files: list[str] | None = Field(None, description="Those that you lacked")
    # The worker protocol's short form of `evidence`. It is accepted, but not requested.
    command: SkipJsonSchema[str | None] = None

    @property
    def claimed_run(self) -> ClaimedRun | None:
        """`evidence`, or else a run of `command`."""
        return self.evidence or (ClaimedRun(argv=[self.command]) if self.command else None)


# A claim about code that is not part of a change. A docstring would be sent in the schema.
class CodeVerdictClaim(VerdictClaim):
    status: Annotated[
        Literal[
            VerdictStatus.REPRODUCED,
            VerdictStatus.CONFIRMED,
            VerdictStatus.REFUTED,
            VerdictStatus.UNRESOLVED,
        ],
        CaseInsensitive,
    ]


class Verdict(Value):
    """A graded claim. Reports show these field names."""

    status: VerdictStatus
    answered: bool = True  # False if relook made it up for a verifier that gave no usable claim.
    basis: Basis = "read"
    rationale: str = ""
    note: str = ""  # relook's own remark, such as why it changed the claimed status.
    evidence: GradedRun | None = None
    revision: SeverityRevision | None = None
    test_first: str | None = None
    reproducer: Reproducer | None = Field(default=None, exclude_if=operator.not_)
    unresolved_reason: UnresolvedReason | None = None
    needs_files: tuple[str, ...] = ()
    covered_by: str | None = None  # The test that refutes a claimed gap in the tests.

    def append_note(self, note: str) -> Self:
        return replace_fields(self, note=f"{self.note}; {note}" if self.note else note)


def make_unanswered_verdict(note: str, reason: UnresolvedReason | None = None) -> Verdict:
    """Return an unresolved verdict for a finding that has no usable claim."""
    return Verdict(
        status=VerdictStatus.UNRESOLVED, answered=False, note=note, unresolved_reason=reason
    )


def grade_run(
    claimed: ClaimedRun | None, executed: Sequence[ExecutedCommand] | None
) -> GradedRun | None:
    """Return `claimed` as the event stream shows it, or None if the stream does not show it."""
    if claimed is None or not (evidence := claimed.find_evidence(executed)):
        return None
    return GradedRun(
        **dump_fields(claimed, "argv", "cwd", "shows"),
        exit_status=evidence.last_run.exit_code,
        output=evidence.last_run.output[-MAX_OUTPUT_BYTES:],
        truncated=len(evidence.last_run.output) > MAX_OUTPUT_BYTES,
        run_kind="documentary" if evidence.is_read_only else "executed",
    )


def grade_verdict(
    claim: VerdictClaim,
    finding: Finding,
    executed: Sequence[ExecutedCommand] | None,
    *,
    must_run: bool = False,
) -> Verdict:
    """Return the verdict on `finding` that the evidence for `claim` supports.

    `executed` has the commands in the provider's event stream, and is None if it has no stream.
    With `must_run`, any claim about a finding that has a reproduction needs a run. If a claim needs
    a run that the stream does not show, the verdict is unresolved and not `answered`.
    """
    status, reason, note = claim.status, claim.unresolved_reason, ""
    claimed_run = claim.claimed_run
    run = grade_run(claimed_run, executed)
    has_stream = executed is not None
    is_reproduced = status == VerdictStatus.REPRODUCED
    needs_run = is_reproduced or (must_run and finding.reproduction is not None)
    if has_stream and needs_run and not run and status != VerdictStatus.UNRESOLVED:
        return make_unanswered_verdict(NO_RUN_OBSERVED, "needs_a_run")

    was_executed = run.run_kind == "executed" if run else is_reproduced
    if is_reproduced and not was_executed:
        status, note = VerdictStatus.CONFIRMED, "its evidence is a search of the source, not a run"
    if was_executed and claimed_run and (evidence := claimed_run.find_evidence(executed)):
        expectation = finding.reproduction.expect if finding.reproduction else ""
        defect = f"{finding.consequence}\n{finding.failure}\n{expectation}"
        if error := evidence.find_environment_error(defect, finding.quote):
            status, reason = VerdictStatus.UNRESOLVED, "blocked_by_the_environment"
            note = f"the run failed because of its environment: {error}"
    run_basis: Basis = "run" if has_stream else "self-reported"
    return Verdict(
        status=status,
        basis=run_basis if was_executed else "read",
        rationale=claim.rationale,
        note=note,
        evidence=run,
        revision=claim.revision if status.is_established else None,
        test_first=claim.test_first if status.is_established else None,
        reproducer=claim.reproducer if status != VerdictStatus.REFUTED else None,
        unresolved_reason=reason if status == VerdictStatus.UNRESOLVED else None,
        needs_files=tuple(claim.needs_files or ()),
    )
