"""The configuration and the role names of a run with several independent reviewers."""

from relook.workflows.core.run_config import RunConfig

REVIEWER = "reviewer"
VERIFIER = "verifier"


class MultiReviewerConfig(RunConfig):
    reviewer_count: int = 1
    verifier_roles: dict[str, str] = {}  # For each reviewer's role, the role that verifies it.

    @property
    def reviewer_roles(self) -> list[str]:
        return [make_role_name(REVIEWER, index) for index in range(self.reviewer_count)]


def make_role_name(prefix: str, index: int) -> str:
    """Return `prefix` for `index` 0, and then names such as "reviewer-2"."""
    return f"{prefix}-{index + 1}" if index else prefix
