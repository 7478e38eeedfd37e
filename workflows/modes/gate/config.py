"""The config of a gate run."""

from relook.engine.run import RunView
from relook.workflows.core.run_config import RunConfig
from relook.workflows.modes.gate.assurance import Assurance
from relook.workflows.modes.gate.packet import CoverageAssist
from relook.workflows.modes.gate.review_grant import Amendment, ReviewGrant

REVIEWER = "reviewer"
FIXER = "fixer"


class GateConfig(RunConfig):
    """The packet's values, with its files read, and the unit's history when the run started."""

    unit: str
    cadence: str
    candidate_ref: str  # As the user spelled it.
    author: str
    reviewer_ancestry: tuple[str, ...] = ()
    focus: tuple[str, ...] = ()
    plan: str | None = None  # The text of the plan that the candidate must follow.
    standards: tuple[str, ...] = ()
    assurance: Assurance | None = None  # If None, relook builds one by running the checks.
    coverage_assist: CoverageAssist | None = None
    amendments: tuple[Amendment, ...] = ()
    # Set in a follow-up run, which reviews nothing and continues the grant of an earlier run.
    inherited_grant: ReviewGrant | None = None
    repair_commit: str | None = None  # The commit that the user submits as that grant's repair.


GateRun = RunView[GateConfig]
