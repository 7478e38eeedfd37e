"""The settings that are fixed when a run starts. Each mode adds the fields of its task."""

from typing import Annotated, Literal, override

from pydantic import AfterValidator

from relook.adapters.git.target import Target
from relook.engine.values import Text, Value
from relook.workflows.core.input_files import Patterns

MAX_RULES_BYTES = 32 << 10


class RoleAssignment(Value):
    """The provider and model that perform a role, such as the reviewer's."""

    provider: str
    model: str | None = None
    family: str | None = None
    is_agent: bool = True  # False for static analysis.
    has_shell: bool = False
    was_named: bool = True  # False if relook selected it from the installed agents.

    @override
    def __str__(self) -> str:
        if not self.model or self.provider.endswith(f":{self.model}"):
            return self.provider
        return f"{self.provider} ({self.model})"


class DismissedClaim(Value):
    """What the user dismissed under a fingerprint. A field that is None restricts nothing."""

    reason: str
    severity: Literal["blocker", "major", "minor", "nit"] | None = None
    description: str | None = None
    # Where it was, to show it to the reviewers of nearby code. These two restrict nothing.
    file: str | None = None
    line: int | None = None


# By fingerprint, in the order of their dismissal.
type DismissedClaims = dict[str, tuple[DismissedClaim, ...]]


class Rule(Value):
    """A criterion for the files that match `paths`, or for every file if there is no pattern."""

    paths: Patterns = ()
    text: Text


def _validate_rules_size(rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
    if sum(len(rule.model_dump_json().encode()) for rule in rules) > MAX_RULES_BYTES:
        raise ValueError(f"together they must not exceed {MAX_RULES_BYTES >> 10} KiB")
    return rules


# The rules of one config file. They are bounded here, so that no prompt has to omit one.
Rules = Annotated[tuple[Rule, ...], AfterValidator(_validate_rules_size)]


class RunConfig(Value):
    """States read it as `run.plan`, and jobs as `context.config`."""

    target: Target
    checks: tuple[str, ...] = ()
    setup: str | None = None
    check_timeout: float = 1800  # In seconds.
    exclude: tuple[str, ...] = ()
    intent: str | None = None  # The requirements that the change must meet.
    rules: tuple[Rule, ...] = ()  # The user's own, then the repository's.
    dismissed_claims: DismissedClaims = {}  # What the user and their team dismissed earlier.
    dismissed: dict[str, str] = {}  # The same in a run of format 0001: only the reasons.
    dismissed_ids: dict[str, str] = {}  # The reasons for findings dismissed after the run finished.
    role_assignments: dict[str, RoleAssignment] = {}
    unconfined: bool = False
    uses_cluster: bool = False  # Its attempts run on the hosts of a cluster.
    workers: int = 4
    cache_directory: str | None = None  # None if the run does not use the review cache.
    symbol_index_path: str | None = None  # A directory. If None, each search builds its own index.
    # Provider definitions may contain API keys, so they are read from this file and never stored.
    user_config_path: str | None = None
    started_at: float = 0.0  # The date of the run's commits, so that a repeat gives the same id.
