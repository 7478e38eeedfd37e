"""The configuration of a panel: its task, its two slots and its limits."""

from pydantic import Field

from relook.adapters.providers.families import are_different_families
from relook.adapters.sandbox.settings import SandboxSettings
from relook.engine.run import RunView
from relook.engine.values import Value
from relook.workflows.core.run_config import DismissedClaims, RunConfig
from relook.workflows.findings.model import Severity
from relook.workflows.modes.panel.spec import PanelSpec

SLOT_A, SLOT_B = SLOTS = ("slot A", "slot B")  # The panel's role names.
VERIFIER_ROLE = frozendict({SLOT_A: SLOT_B, SLOT_B: SLOT_A})  # By the role of the reader.

UNLIMITED_CAPACITY = 1 << 30
DEFAULT_SETUP_TREE_COUNT = 4  # Each scratch tree costs one run of `setup`.

# A command with another value in any of these fields starts another run.
TASK_FIELDS = frozenset({"job", "paths", "ref", "changed", "exclude"})
# A command may change these fields even after the run has finished.
THRESHOLD_FIELDS = frozenset(
    {
        "baseline",
        "baseline_dismissed",
        "baseline_failures",
        "dismissed",
        "dismissed_claims",
        "dismissed_ids",
        "fail_on",
    }
)
# A command that resumes a run may change these fields.
ADJUSTABLE_FIELDS = frozenset(
    {
        "adapter",
        "slots",
        "capacity",
        "reproductions",
        "fail_on",
        "baseline",
        "baseline_dismissed",
        "baseline_failures",
        "workers",
    }
)


class SlotDescription(Value):
    """What the report says about a slot. The field names are those of adapter.json."""

    runtime: str
    model: str | None
    account: str  # Slots with the same account share its limits.
    adapter: str
    read_only: str  # Its permissions while it reads.
    write_capable: str  # Its permissions while it runs commands.
    capacity: int | None = None
    isolates_network: bool = False  # Its reproductions cannot compete for a port.


class PanelConfig(RunConfig):
    """Most fields are named after the options of `relook panel`."""

    job: PanelSpec
    paths: tuple[str, ...] = ()  # Entries that narrow the scope.
    ref: str | None = None  # The revision to read, as the user typed it. None is the working copy.
    changed: tuple[str, ...] | None = None  # The files that differ from a base, which do so too.
    base_tree: str | None = None  # The git tree of that base, if it has the job's root.
    adapter: str | None = None  # The path of adapter.json, whose content may include API keys.
    slots: dict[str, SlotDescription] = {}
    capacity: int | None = None  # Concurrent workers for each slot.
    reproductions: int | None = None  # Concurrent reproductions. None depends on the slots.
    # Only the assignment of the slots reads it, so it is not stored.
    sandbox: SandboxSettings = Field(default=SandboxSettings(), exclude=True)
    # False in every new run. An older run's clustering jobs have them, and are matched by input.
    clusters_refuted_claims: bool = True
    fail_on: Severity | None = None
    baseline: dict[str, Severity] | None = None  # An earlier run's defects, by fingerprint.
    baseline_failures: dict[str, str] = {}  # How each of those defects fails.
    baseline_dismissed: DismissedClaims = {}  # The defects that the baseline lists as dismissed.

    @property
    def rung(self) -> str:
        """The procedure's term for how independent the two slots are."""
        runtimes = {self.slots[slot].runtime.casefold() for slot in SLOTS}
        return "one-runtime" if len(runtimes) == 1 else "two-runtimes"

    @property
    def has_two_model_families(self) -> bool:
        return self.rung == "two-runtimes" and are_different_families(
            self.role_assignments[SLOT_A].family, self.role_assignments[SLOT_B].family
        )

    @property
    def agent_slots(self) -> list[str]:
        """The slots that can do more than static analysis."""
        return [slot for slot in SLOTS if self.role_assignments[slot].is_agent]

    @property
    def scratch_tree_limit(self) -> int:
        """The most reproductions that may run at once, each in its own scratch tree."""
        if self.reproductions:
            return self.reproductions
        if not any(map(self.can_reproduce_in_parallel, SLOTS)):
            return 1
        return DEFAULT_SETUP_TREE_COUNT if self.setup else UNLIMITED_CAPACITY

    def can_reproduce_in_parallel(self, slot: str) -> bool:
        if not self.can_run_commands(slot):
            return False
        if self.reproductions:
            return self.reproductions > 1
        return self.slots[slot].isolates_network

    def can_run_commands(self, slot: str) -> bool:
        assignment = self.role_assignments[slot]
        return assignment.is_agent and assignment.has_shell


PanelRun = RunView[PanelConfig]


def get_slot_letter(slot: str) -> str:
    """Return "A" or "B", as in unit names and findings.json."""
    return slot[-1]
