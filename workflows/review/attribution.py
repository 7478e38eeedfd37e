"""Decides whether the reviewed change introduced a defect, or its base had the defect already."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from relook.engine.run import RunView
from relook.workflows.core.context import AnyContext
from relook.workflows.core.text import extract_words, normalize_whitespace, split_code_lines
from relook.workflows.findings.location import LocatedFinding
from relook.workflows.findings.matching import compute_match_score
from relook.workflows.findings.model import Finding
from relook.workflows.findings.related_changes import compare_blocks
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding, record_findings

# An origin of its own, so that a later review can still raise the same lines as introduced.
PREEXISTING_ORIGIN = "review of unchanged code"


# The field name is a reply key. A docstring would be sent to the worker in the reply's schema.
class ChangeFinding(Finding):
    introduced: bool | None = Field(
        None, description="False only if the same failure occurred before the change"
    )


@dataclass(frozen=True)
class Attribution:
    """Attributes the findings of `role_name` about the change from `base` to `commit`."""

    context: AnyContext
    role_name: str
    base: str
    commit: str

    def is_preexisting(self, finding: ChangeFinding) -> bool:
        """Return whether the reviewer says that the base had the defect, and the code agrees.

        A change can break a line that it leaves alone, so a serious finding counts whenever the
        change touches code on which it depends.
        """
        if finding.introduced is not False:
            return False
        if not self.context.providers[self.role_name].is_agent:
            return True  # Static analysis derives its claim from the base itself.
        if self.is_new_code(finding):
            return False
        return not (finding.is_serious and self._depends_on_change(finding))

    def split_findings[FindingT: ChangeFinding](
        self, located_findings: Iterable[LocatedFinding[FindingT]]
    ) -> tuple[list[LocatedFinding[FindingT]], list[LocatedFinding[FindingT]]]:
        """Return the findings that the change introduced, and the pre-existing ones."""
        introduced: list[LocatedFinding[FindingT]] = []
        preexisting: list[LocatedFinding[FindingT]] = []
        for located in located_findings:
            (preexisting if self.is_preexisting(located[0]) else introduced).append(located)
        return introduced, preexisting

    def read_base_files(self, paths: Iterable[str]) -> dict[str, str]:
        """Return the text that each of `paths` had in the base, following renames."""
        changes = self.context.workspace.list_changes(self.base, self.commit)
        old_paths = {change.path: change.old_path for change in changes if change.old_path}
        return {
            path: "\n".join([*lines, ""])
            for path in paths
            if (lines := self.context.read_lines(self.base, old_paths.get(path, path)))
        }

    def _depends_on_change(self, finding: Finding) -> bool:
        """Return whether the change edits the finding's function, what it uses, or a caller."""
        if (lines := self.context.read_lines(self.commit, finding.file)) is None:
            return True  # The change deletes the file.
        changed_blocks = compare_blocks(self.context, self.base, self.commit)
        related_blocks = changed_blocks.find_related_blocks(
            finding.file, lines, finding.line_start, finding.line_end
        )
        return not all(map(changed_blocks.is_copy, related_blocks))

    def is_new_code(self, finding: Finding) -> bool:
        """Return whether no quoted line is in the file's base version or was moved to the file."""
        if (base_lines := self.context.read_lines(self.base, finding.file)) is not None:
            # A line of punctuation, such as `}`, is no evidence that the code is old.
            quoted_lines = set(filter(extract_words, split_code_lines(finding.quote)))
            if not quoted_lines or not quoted_lines.isdisjoint(
                map(normalize_whitespace, base_lines)
            ):
                return False
        longest_line = max(map(str.strip, finding.quote.split("\n")), key=len)
        return not self.context.workspace.find_files_with_words(self.base, [longest_line])


def record_preexisting_findings(
    run: RunView[Any], located_findings: Iterable[LocatedFinding], round_number: int
) -> list[LocatedFinding]:
    """Save `located_findings` as not introduced, except those that the run has tried to fix.

    Those are returned, to be recorded as ordinary findings, because their fix has not worked.
    """
    attempted = [tracked for tracked in run.list_records(TrackedFinding) if tracked.commits]
    unfixed: list[LocatedFinding] = []
    preexisting: list[LocatedFinding] = []
    for located in located_findings:
        is_attempted = any(compute_match_score(located, item.located_finding) for item in attempted)
        (unfixed if is_attempted else preexisting).append(located)
    status = FindingStatus.NOT_INTRODUCED
    record_findings(run, preexisting, PREEXISTING_ORIGIN, round_number, status)
    return unfixed
