"""Converts the findings that another run established into the first findings of a `fix` run."""

from collections.abc import Sequence
from typing import NamedTuple

from relook.adapters.git.target import Target
from relook.adapters.git.workspace import Workspace
from relook.engine.errors import InvalidRequestError
from relook.engine.values import dump_fields, replace_fields
from relook.workflows.core.text import split_code_lines, split_source_lines
from relook.workflows.findings.location import NO_LOCATION, LocatedFinding, locate_quote
from relook.workflows.findings.model import Finding
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.findings.verdicts import Verdict
from relook.workflows.reporting.model import ReportedFinding


class SourceRun(NamedTuple):
    """The finished `review` or `panel` run whose `findings` are to be fixed."""

    id: str
    findings: Sequence[ReportedFinding]
    tree: str | None  # The tree that a review read.
    has_uncommitted_work: bool  # Whether it may have read code that no commit has.
    other_branch: str | None  # The ref that a review read, if that is not the current branch.


def inherit_findings(
    workspace: Workspace, target: Target, source: SourceRun
) -> tuple[TrackedFinding, ...]:
    """Return a tracked finding for each finding of `source`.

    A finding keeps its verdict if `target` still has the quoted code, and is otherwise unverified.
    Raises `InvalidRequestError` if that code may be in uncommitted work or on another branch.
    """
    findings = tuple(
        _inherit_finding(workspace, target, source, reported, f"F{number}")
        for number, reported in enumerate(source.findings, 1)
    )
    if source.other_branch and not any(item.status == FindingStatus.OPEN for item in findings):
        raise InvalidRequestError(
            f"run {source.id} reviewed {source.other_branch}, whose code HEAD lacks; switch to it",
            code="ref-not-checked-out",
        )
    return findings


def _inherit_finding(
    workspace: Workspace,
    target: Target,
    source: SourceRun,
    reported: ReportedFinding,
    finding_id: str,
) -> TrackedFinding:
    finding = Finding(**dump_fields(reported, *Finding.model_fields))
    location = reported.quote_location or NO_LOCATION
    origin = f"{reported.id} of run {source.id}"
    located: LocatedFinding | None = None
    if source.tree == target.head_tree:
        located = finding, location
    elif not reported.removed_from:  # No search can show that deleted code is still missed.
        located = _locate_unchanged_quote(workspace, target.head, finding)
    if located:
        verdict_fields = {
            "status": reported.verdict,
            "basis": reported.evidence,
            "rationale": f"It is {origin}. {reported.rationale}",
            "reproducer": reported.reproducer,
        }
        return TrackedFinding(
            id=finding_id,
            finding=located[0],
            location=located[1],
            status=FindingStatus.OPEN,
            verdict=Verdict.model_validate(verdict_fields),
            verified_commit=target.head,
        )
    if source.has_uncommitted_work and target.notes and target.kind == "commits":
        raise InvalidRequestError(
            f"{origin} is about code that HEAD lacks; commit it, or add --dirty",
            code="uncommitted-changes",
        )
    return TrackedFinding(
        id=finding_id,
        finding=finding,
        location=location if reported.removed_from else NO_LOCATION,
        reason=f"its code has changed since it was {origin}",
    )


def make_empty_target(target: Target, source_run_id: str) -> Target:
    """Return `target` with its head as its base.

    Only the fixes are then reviewed, and not any uncommitted work that they build on.
    """
    label = f"the findings of run {source_run_id}"
    return replace_fields(target, label=label, base=target.head, base_tree=target.head_tree)


def _locate_unchanged_quote(
    workspace: Workspace, commit: str, finding: Finding
) -> LocatedFinding | None:
    """Return `finding` at its location in `commit`, or None if the quoted code has changed."""
    lines = split_source_lines(workspace.read_file(commit, finding.file) or b"")
    if not (located := locate_quote(finding, lines)):
        return None
    moved_finding, _ = located
    is_unchanged = split_code_lines(moved_finding.quote) == split_code_lines(finding.quote)
    return located if is_unchanged else None
