"""Locates the findings of a branch's previous review in the target of a new one."""

from collections.abc import Sequence
from functools import cached_property

from relook.adapters.git.workspace import Change
from relook.engine.values import replace_fields
from relook.workflows.core.context import JobContext
from relook.workflows.core.text import split_code_lines
from relook.workflows.findings.dismissals import find_dismissal_reason, list_dismissed_claims
from relook.workflows.findings.fingerprints import compute_fingerprints
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.modes.review.config import EarlierFinding, PreviousReview, ReviewRunConfig


def update_previous_review(
    context: JobContext[ReviewRunConfig], previous: PreviousReview
) -> PreviousReview:
    """Return `previous` without its dismissed findings, and the rest located in the target."""
    findings = _remove_dismissed(context.config, previous.findings)
    locator = _EarlierFindingLocator(context)
    return replace_fields(previous, findings=tuple(map(locator.locate_finding, findings)))


def _remove_dismissed(
    config: ReviewRunConfig, findings: Sequence[EarlierFinding]
) -> list[EarlierFinding]:
    fingerprints = compute_fingerprints([item.tracked.located_finding for item in findings])
    remaining = []
    for earlier, fingerprint in zip(findings, fingerprints, strict=True):
        claims, finding = list_dismissed_claims(config, fingerprint), earlier.tracked.finding
        if not find_dismissal_reason(claims, finding.severity, finding):
            remaining.append(earlier)
    return remaining


class _EarlierFindingLocator:
    """Searches for quotes, since the earlier commit may not exist after a rebase."""

    def __init__(self, context: JobContext[ReviewRunConfig]) -> None:
        self._context = context
        self._base, self._head = context.config.target.base, context.config.target.head

    def locate_finding(self, earlier: EarlierFinding) -> EarlierFinding:
        tracked = earlier.tracked
        path = self._find_current_path(tracked)
        is_deletion = tracked.location.removed_from is not None
        base_path = self._old_paths.get(path, path)
        return replace_fields(
            earlier,
            tracked=replace_fields(tracked, finding=replace_fields(tracked.finding, file=path)),
            is_code_in_head=self._contains_quote(self._head, path, tracked) != is_deletion,
            is_code_in_base=self._contains_quote(self._base, base_path, tracked) != is_deletion,
        )

    def _find_current_path(self, tracked: TrackedFinding) -> str:
        path = tracked.finding.file
        if self._context.read_lines(self._head, path) is not None:
            return path
        for new_path, old_path in self._old_paths.items():
            if old_path == path:
                return new_path
        if tracked.location.removed_from:
            return path
        # The base never had the old path if the branch both added and renamed the file.
        for change in self._changes:
            is_new_path = change.status in ("added", "renamed") and not change.skip_reason
            if is_new_path and self._contains_quote(self._head, change.path, tracked):
                return change.path
        return path

    def _contains_quote(self, commit: str, path: str, tracked: TrackedFinding) -> bool:
        if (lines := self._context.read_lines(commit, path)) is None:
            return False
        return _normalize_code(tracked.finding.quote) in _normalize_code("\n".join(lines))

    @cached_property
    def _changes(self) -> list[Change]:
        return self._context.workspace.list_changes(self._base, self._head)

    @cached_property
    def _old_paths(self) -> dict[str, str]:
        return {change.path: change.old_path for change in self._changes if change.old_path}


def _normalize_code(text: str) -> str:
    """Return `text` with a newline around each line, so that only whole lines can match."""
    return "\n".join(["", *split_code_lines(text), ""])
