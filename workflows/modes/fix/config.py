"""The configuration of a `fix` run, and the names of its roles."""

from relook.engine.run import RunView
from relook.workflows.core.run_config import RunConfig
from relook.workflows.findings.model import Severity
from relook.workflows.findings.tracking import TrackedFinding

REVIEWER = "reviewer"
FIXER = "fixer"
# A larger batch would save few check runs, and waste more drafts if they conflict.
PARALLEL_BATCH_SIZE = 32


class FixConfig(RunConfig):
    intent_command: str | None = None  # Prints the requirements. Used only if `intent` is None.
    inherited: tuple[TrackedFinding, ...] = ()  # A panel's findings. They replace the first review.
    broad: bool = False  # Whether to add a review across files.
    ref: str = "HEAD"  # As the user typed it. Only `intent_command` receives it.
    max_batch_size: int = 1  # The number of findings that are fixed at once.
    min_severity: Severity | None = None  # A less severe finding is listed, and not fixed.


FixRun = RunView[FixConfig]
