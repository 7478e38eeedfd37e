"""The settings and the roles of an `ultimate` run."""

from relook.engine.run import RunView
from relook.workflows.core.run_config import RunConfig

AUTHOR, REVIEWER = "author", "reviewer"


class UltimateConfig(RunConfig):
    request: str
    # Why the reviewer's provider failed its preflight. If set, the author does every review.
    reviewer_error: str | None = None


UltimateRun = RunView[UltimateConfig]
