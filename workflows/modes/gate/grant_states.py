"""The states and conditions that track the run's grant, and save it in the unit's reservation."""

from pathlib import Path
from typing import override

from relook.engine.graph import Condition
from relook.engine.jobs import Effect
from relook.engine.values import Value, replace_fields
from relook.workflows.core.context import JobContext
from relook.workflows.modes.gate.config import GateConfig, GateRun
from relook.workflows.modes.gate.reservation import ReservationStore
from relook.workflows.modes.gate.review_grant import ReviewGrant

CONFLICT_MESSAGE = "another run has reserved this unit, or it was amended; run the gate again"


class SaveGrant(Effect[JobContext[GateConfig], bool], name="gate.save-grant"):
    """Saves `grant` in the reservation. Its result is False if the run does not own the unit."""

    grant: ReviewGrant

    @property
    @override
    def label(self) -> str:
        return "save the reservation"

    @override
    def perform(self, context: JobContext[GateConfig]) -> bool:
        config = context.config
        run_directory = self.grant.run_directory or str(context.run_path)
        grant = replace_fields(self.grant, run_directory=run_directory)
        store = ReservationStore(Path(config.target.root))
        return store.save_grant(config.unit, config.amendments, grant)


def get_grant(run: GateRun) -> ReviewGrant:
    """Return the run's latest grant, or else its inherited one, or else a new one."""
    if grant := run.record(ReviewGrant) or run.plan.inherited_grant:
        return grant
    target = run.plan.target
    return ReviewGrant(
        run_id=run.id,
        baseline_commit=target.base,
        candidate_commit=target.head,
        candidate_tree=target.head_tree,
    )


def update_grant(run: GateRun, **changes: Value | str) -> None:
    """Record the grant as this run's, with `changes`. `SaveGrant` fills in the run directory."""
    run.note(replace_fields(get_grant(run), run_id=run.id, run_directory=None, **changes))


def record_inherited_grant(run: GateRun) -> None:
    """Transfer an inherited grant to this run. One that has a result stays with its own run."""
    if has_inherited_grant(run) and not has_result(run):
        update_grant(run)


def create_save_jobs(run: GateRun) -> list[SaveGrant]:
    return [SaveGrant(grant=get_grant(run))]


def find_reservation_conflict(run: GateRun) -> str | None:
    return None if run.list_results(SaveGrant) == [True] else CONFLICT_MESSAGE


def has_inherited_grant(run: GateRun) -> bool:
    return run.plan.inherited_grant is not None


def has_result(run: GateRun) -> bool:
    return get_grant(run).result is not None


def make_outcome_condition(outcome: str) -> Condition:
    """Return a condition that holds if the grant has `outcome`. Its reason is the blocker."""

    def has_outcome(run: GateRun) -> str | bool:
        result = get_grant(run).result
        if result is None or result.outcome != outcome:
            return False
        return result.blocker or True

    has_outcome.__name__ = f"outcome {outcome}"  # Its label in the diagram.
    return has_outcome


def find_unrepaired_candidate(run: GateRun) -> str | None:
    """Return a reason if the gate closed on the user's repair, which this candidate lacks."""
    result = get_grant(run).result
    is_closed = result is not None and result.outcome == "closed"
    grant = run.plan.inherited_grant
    if is_closed and grant and grant.is_superseded_tree(run.plan.target.head_tree):
        return "this candidate needed a repair; only the repaired commit passed"
    return None
