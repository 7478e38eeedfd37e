"""The append-only history of the plan: the decision log, and each version of the steps."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from relook.engine.values import Record, Value
from relook.workflows.modes.ultimate.config import UltimateRun
from relook.workflows.modes.ultimate.plan import Decision, ImplementationPlan, RequestFrame
from relook.workflows.modes.ultimate.records import IdentifiedRecord

Phase = Literal["plan", "implementation", "tweak"]


class FrameRecord(RequestFrame, Record, name="ultimate.frame"):
    pass


class LoggedDecision(Decision, IdentifiedRecord, name="ultimate.decision"):
    """A decision in the log. It never changes: a correction is a later one that `reverses` it.

    Tasks and the JSON report show its fields under these names.
    """

    phase: Phase
    large: bool = False  # A deviation after which the locked plan does not describe the work.


class PlanVersion(IdentifiedRecord, name="ultimate.plan-version"):
    plan: ImplementationPlan
    active_decision_ids: tuple[str, ...]
    is_material: bool  # It differs from the previous version by enough to need an audit.
    self_assessment: str | None = None  # The author's answer at the pride gate.

    @property
    def is_locked(self) -> bool:
        return bool(self.self_assessment)


class PlanContext(Value):
    """The `plan` key of a worker's task."""

    frame: RequestFrame
    blueprint: ImplementationPlan
    decisions: tuple[LoggedDecision, ...]  # Including the reversed ones.


def get_current_plan(run: UltimateRun) -> ImplementationPlan:
    return run.list_records(PlanVersion)[-1].plan


def build_plan_context(run: UltimateRun) -> PlanContext:
    return PlanContext(
        frame=run.noted(FrameRecord),
        blueprint=get_current_plan(run),
        decisions=tuple(run.list_records(LoggedDecision)),
    )


def find_locked_version(run: UltimateRun) -> PlanVersion | None:
    return next((version for version in run.list_records(PlanVersion) if version.is_locked), None)


def is_plan_locked(run: UltimateRun) -> bool:
    return find_locked_version(run) is not None


def list_active_decisions(decision_log: Sequence[LoggedDecision]) -> list[LoggedDecision]:
    """Return the decisions in `decision_log` that no other one reverses."""
    reversed_ids = {decision.reverses for decision in decision_log}
    return [decision for decision in decision_log if decision.id not in reversed_ids]


def find_reversal_errors(
    new_decisions: Iterable[Decision], decision_log: Sequence[LoggedDecision]
) -> Iterator[str]:
    """Yield an error for each of `new_decisions` that reverses an unknown or inactive one."""
    active_ids = {decision.id for decision in list_active_decisions(decision_log)}
    for decision in new_decisions:
        if decision.reverses and decision.reverses not in active_ids:
            yield f"`reverses` names {decision.reverses}, which is not an active decision"


def record_decisions(run: UltimateRun, decisions: Iterable[Decision], phase: Phase) -> None:
    """Append `decisions` to the log, with the ids D1, D2 and so on."""
    first_number = len(run.list_records(LoggedDecision)) + 1
    for number, decision in enumerate(decisions, first_number):
        run.note(LoggedDecision(**decision.model_dump(), id=f"D{number}", phase=phase))


def record_plan_version(
    run: UltimateRun,
    plan: ImplementationPlan,
    *,
    is_material: bool,
    self_assessment: str | None = None,
) -> None:
    """Save `plan` as the next version. A `self_assessment` locks it."""
    assert not is_plan_locked(run), "a locked plan cannot get another version"
    active_decisions = list_active_decisions(run.list_records(LoggedDecision))
    version = PlanVersion(
        id=str(len(run.list_records(PlanVersion)) + 1),
        plan=plan,
        active_decision_ids=tuple(decision.id for decision in active_decisions),
        is_material=is_material,
        self_assessment=self_assessment,
    )
    run.note(version)
