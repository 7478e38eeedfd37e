"""The configuration of a `review` run."""

from relook.engine.run import RunView
from relook.engine.values import Value
from relook.workflows.findings.model import Severity
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.review.reviewer_config import MultiReviewerConfig


class EarlierFinding(Value):
    """A finding that an earlier review left open, and what that review was of."""

    tracked: TrackedFinding  # Its file is the current path, after any rename.
    base_tree: str
    head_tree: str
    reviewer_providers: tuple[str, ...]
    # These two describe the current target. For deleted code, they are about the deletion.
    is_code_in_head: bool = True
    is_code_in_base: bool = False


class PreviousReview(Value):
    """What the branch's last finished review left open."""

    run_id: str
    findings: tuple[EarlierFinding, ...]


class ReviewRunConfig(MultiReviewerConfig):
    fail_on: Severity = Severity.MAJOR
    branch: str | None = None  # None if the target is not a branch, so it has no history.
    provider_digest: str = ""  # Of the definitions of all roles' providers.
    previous: PreviousReview | None = None


ReviewRun = RunView[ReviewRunConfig]
