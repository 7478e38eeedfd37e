"""What a reviewer is shown for one changed file, besides its diff.

A file's context depends only on the two trees, the file and the run's config. It does not depend
on the file's partition, so its digest can be part of a cache key.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Mapping

from relook.engine.values import Value
from relook.workflows.core.context import AnyContext
from relook.workflows.core.criteria import Criterion, list_criteria
from relook.workflows.core.run_config import DismissedClaim
from relook.workflows.core.text import format_one_line
from relook.workflows.review.diffs import list_hunk_lines
from relook.workflows.review.snippets import Snippet, find_snippets

MAX_DISMISSAL_DISTANCE_LINES = 50  # From a hunk. Lines may have shifted since the dismissal.
MAX_DISMISSALS_PER_FILE = 5
MAX_DISMISSAL_TEXT_LENGTH = 300


class NearbyDismissal(Value):
    """A finding near the change that the user dismissed."""

    file: str
    line: int | None
    description: str | None
    reason: str


class FileContext(Value):
    """The related code, the criteria and the dismissals of one changed file."""

    snippets: tuple[Snippet, ...] = ()  # Best first.
    guidance: str | None = None
    rules: tuple[Criterion, ...] = ()
    dismissals: tuple[NearbyDismissal, ...] = ()

    @property
    def digest(self) -> str:
        """A hash of everything that is shown, except line numbers."""
        without_lines = {"__all__": {"line"}}
        fields = self.model_dump(exclude={"snippets": without_lines, "dismissals": without_lines})
        fields["snippets"] = sorted(map(json.dumps, fields["snippets"]))  # Rank is not shown.
        return hashlib.sha256(json.dumps(fields).encode()).hexdigest()


def build_file_contexts(
    context: AnyContext, base: str, head: str, paths: Collection[str]
) -> Mapping[str, FileContext]:
    """Return the context of each of `paths`, for the change from commit `base` to `head`.

    A path that the change leaves alone has only its guidance and rules.
    """
    snippets = find_snippets(context, base, head, paths)
    dismissals = _find_nearby_dismissals(context, base, head)
    return {
        path: FileContext(
            snippets=snippets.get(path, ()),
            guidance=context.read_guidance(),
            rules=list_criteria(context, [path]),
            dismissals=dismissals.get(path, ()),
        )
        for path in paths
    }


def _find_nearby_dismissals(
    context: AnyContext, base: str, head: str
) -> dict[str, tuple[NearbyDismissal, ...]]:
    """Return the latest dismissals that are near a hunk, by the file's path in `head`."""
    claims_by_path: dict[str | None, list[DismissedClaim]] = defaultdict(list)
    for claim in [*claims for claims in context.config.dismissed_claims.values()]:
        claims_by_path[claim.file].append(claim)
    if not claims_by_path:
        return {}
    patches, dismissals = context.get_patches(base, head), {}
    for change in context.workspace.list_changes(base, head):
        claims = claims_by_path[change.path]
        if change.old_path:
            claims = claims_by_path[change.old_path] + claims
        hunk_lines = list_hunk_lines(patches.get(change.path, "")) if claims else []
        nearby_claims = [claim for claim in claims if _is_near(claim.line, hunk_lines)]
        dismissals[change.path] = tuple(
            _describe_dismissal(change.path, claim)
            for claim in nearby_claims[-MAX_DISMISSALS_PER_FILE:]
        )
    return dismissals


def _is_near(line: int | None, hunk_lines: list[int]) -> bool:
    return line is None or any(
        abs(line - hunk_line) <= MAX_DISMISSAL_DISTANCE_LINES for hunk_line in hunk_lines
    )


def _describe_dismissal(path: str, claim: DismissedClaim) -> NearbyDismissal:
    width = MAX_DISMISSAL_TEXT_LENGTH
    return NearbyDismissal(
        file=path,
        line=claim.line,
        description=claim.description and format_one_line(claim.description, width),
        reason=format_one_line(claim.reason, width),
    )
