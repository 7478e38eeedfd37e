"""The `prove` state, in which a repair that passes the checks must pass the reproducers too."""

from relook.engine.values import Record
from relook.workflows.editing.commits import Checkpoint
from relook.workflows.editing.reproduction import (
    RunReproducer,
    Trial,
    create_reproduction_jobs,
    get_trial_result,
    record_trial_results,
)
from relook.workflows.findings.reproducers import Reproducer
from relook.workflows.modes.gate.config import GateRun
from relook.workflows.modes.gate.grant_states import get_grant
from relook.workflows.modes.gate.review_grant import Closure, RepairProof


class CheckedRepair(Record, name="gate.checked-repair"):
    """A repair that has passed the checks in the transition `transition_number`."""

    closure: Closure
    checkpoint: Checkpoint
    transition_number: int


def has_repair_to_prove(run: GateRun) -> bool:
    repair = run.record(CheckedRepair)
    return repair is not None and repair.transition_number == run.transition


def get_reproducers(run: GateRun) -> dict[str, Reproducer]:
    """Return the reproducers of the receipt's serious findings that may be run, by finding id."""
    receipt = get_grant(run).receipt
    assert receipt
    return {
        tracked.id: tracked.reproducer
        for tracked in receipt.list_serious_findings()
        if tracked.reproducer and not tracked.reproducer.find_error()
    }


def create_proof_jobs(run: GateRun) -> list[RunReproducer]:
    trials = (
        Trial(reproducer=reproducer, commit=commit)
        for commit in (run.plan.target.head, run.noted(CheckedRepair).closure.commit)
        for reproducer in get_reproducers(run).values()
    )
    return create_reproduction_jobs(run.plan, trials)


def collect_proofs(run: GateRun) -> tuple[RepairProof, ...]:
    """Return what each reproducer has shown in the current state."""
    record_trial_results(run)
    proofs = []
    for finding_id, reproducer in get_reproducers(run).items():
        before = get_trial_result(run, reproducer, run.plan.target.head)
        after = get_trial_result(run, reproducer, run.noted(CheckedRepair).closure.commit)
        proof = RepairProof(
            id=finding_id,
            baseline_error=before.find_baseline_error(),
            outcome=after.outcome,
            output=after.output,
        )
        proofs.append(proof)
    return tuple(proofs)
