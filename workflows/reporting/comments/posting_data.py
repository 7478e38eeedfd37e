"""The `posting` key of a JSON report, with which another machine can post the report."""

from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import BaseModel, Field

from relook.adapters.forges.model import CommitId
from relook.adapters.git.target import Target
from relook.adapters.git.unified_diff import parse_file_diffs, split_file_patches
from relook.workflows.core.run_config import RoleAssignment
from relook.workflows.findings.model import Severity
from relook.workflows.reporting.model import Report
from relook.workflows.reporting.patches import Patch

MAX_SUGGESTION_LINE_COUNT = 20

ProviderNames = Annotated[list[Annotated[str, Field(max_length=200)]], Field(max_length=100)]


class Suggestion(BaseModel):
    """A fix that replaces consecutive lines of one file."""

    file: str
    line_start: int  # In the commit that was fixed, which may differ from the reviewed one.
    original: list[str]
    replacement: list[str]


class PostingData(BaseModel):
    """The mappings are by finding id."""

    commit: CommitId  # The commit that was reviewed.
    base: CommitId | None = None  # The start of the change, or None if whole files were reviewed.
    providers: ProviderNames = []  # Those that reviewed the change.
    source_providers: dict[str, ProviderNames] = {}  # Those that raised the finding.
    suggestions: dict[str, Suggestion] = {}
    # The severity that a dismissal must cover, where the reviewer's exceeds the reported one.
    dismissal_severities: dict[str, Severity] = {}


def build_posting_data(
    report: Report, target: Target, reviewers: Sequence[RoleAssignment], patches: Iterable[Patch]
) -> PostingData:
    """Return the data for `report`, whose run reviewed `target` and made the commits `patches`."""
    suggestions_by_commit = {patch.commit: _build_suggestion(patch) for patch in patches}
    data = PostingData(
        commit=target.head,
        base=None if target.kind == "tree" else target.base,
        providers=[reviewer.provider for reviewer in reviewers],
    )
    for finding in report.findings:
        data.source_providers[finding.id] = [
            reviewer.provider
            for reviewer in reviewers
            if not finding.reviewers or str(reviewer) in finding.reviewers
        ]
        if len(finding.commits) == 1:
            suggestion = suggestions_by_commit.get(finding.commits[0])
            if suggestion and suggestion.file == finding.file:
                data.suggestions[finding.id] = suggestion
        if finding.threshold_severity and finding.threshold_severity != finding.severity:
            data.dismissal_severities[finding.id] = finding.threshold_severity
    return data


def _build_suggestion(patch: Patch) -> Suggestion | None:
    """Return None unless the whole patch is one small hunk, since part of a fix is no fix."""
    file_diffs = parse_file_diffs(patch.diff)
    if patch.is_truncated or len(split_file_patches(patch.diff)) != 1 or not file_diffs:
        return None
    old_path, new_path, hunks = file_diffs[0]
    if old_path != new_path or len(hunks) != 1:
        return None
    changed_indexes = [index for index, line in enumerate(hunks[0]) if not line.is_context]
    start, end = changed_indexes[0], changed_indexes[-1] + 1
    if all(line.old_number is None for line in hunks[0][start:end]):
        # An insertion needs an existing line to replace.
        start, end = (start - 1, end) if start else (start, end + 1)
    lines = hunks[0][start:end]
    old_numbers = [line.old_number for line in lines if line.old_number is not None]
    original = [line.text for line in lines if line.old_number is not None]
    replacement = [line.text for line in lines if line.new_number is not None]
    if not original or max(len(original), len(replacement)) > MAX_SUGGESTION_LINE_COUNT:
        return None
    return Suggestion(
        file=new_path, line_start=old_numbers[0], original=original, replacement=replacement
    )
