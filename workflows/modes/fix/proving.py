"""Proves a fix with its finding's reproducer.

The reproducer must fail as claimed before the fix (`reproduce`), pass on the fix's own commit
(`prove`), and pass on the head (`confirm`). The second run keeps one fix from getting the credit
for another, and the third detects a later fix that undoes it.
"""

from collections.abc import Iterator
from typing import override

from relook.engine.values import Record, replace_fields
from relook.workflows.editing.commits import get_head_checkpoint
from relook.workflows.editing.fixer import FailedRepair
from relook.workflows.editing.reproduction import (
    RunReproducer,
    Trial,
    TrialResult,
    create_reproduction_jobs,
    find_trial_result,
    get_trial_result,
    record_trial_results,
)
from relook.workflows.findings.reproducers import Reproducer
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import TrackedFinding, list_findings
from relook.workflows.modes.fix.config import FixRun
from relook.workflows.modes.fix.fix_queue import Draft, get_queue, update_queue

MAX_FAILED_REPAIR_COUNT = 2  # For one finding, which is then parked.


class Proof(Record, name="fix.proof"):
    """What the reproducer of a finding has shown about its latest fix."""

    finding_id: str
    reproducer: Reproducer
    baseline_error: str | None = None  # Why it does not show the defect. It is then ignored.
    is_cured: bool = False  # It fails on the parent of the latest draft, and passes on the draft.
    failed_repairs: tuple[FailedRepair, ...] = ()

    @property
    @override
    def key(self) -> str:
        return self.finding_id


def find_valid_proof(run: FixRun, finding_id: str) -> Proof | None:
    """Return the proof of a finding, if its reproducer has failed for the claimed reason."""
    proof = run.record(Proof, finding_id)
    return proof if proof and not proof.baseline_error else None


def has_reproducers_to_run(run: FixRun) -> bool:
    return any(_iter_batch_reproducers(run))


def create_baseline_jobs(run: FixRun) -> list[RunReproducer]:
    head_commit = get_head_checkpoint(run).commit
    trials = (
        Trial(reproducer=reproducer, commit=head_commit)
        for _, reproducer in _iter_batch_reproducers(run)
        if not reproducer.find_error()
    )
    return _create_missing_jobs(run, trials)


def record_baselines(run: FixRun) -> None:
    """Start a proof for each finding of the batch that has a reproducer."""
    record_trial_results(run)
    for finding_id, reproducer in list(_iter_batch_reproducers(run)):
        proof = Proof(finding_id=finding_id, reproducer=reproducer)
        earlier_proof = find_valid_proof(run, finding_id)
        if not (result := _find_head_result(run, proof)):
            error = f"the reproducer is invalid: {reproducer.find_error()}"
            run.note(replace_fields(proof, baseline_error=error))
        elif earlier_proof and earlier_proof.reproducer == reproducer and not result.has_passed:
            # It stays valid, although an incomplete fix may have changed how it fails.
            run.note(replace_fields(earlier_proof, is_cured=False))
        else:
            run.note(replace_fields(proof, baseline_error=result.find_baseline_error()))


def has_drafts_to_prove(run: FixRun) -> bool:
    return any(draft.needs_proof for draft in get_queue(run).drafts)


def create_proof_jobs(run: FixRun) -> list[RunReproducer]:
    """Only a draft that corrects a regression can have a parent without a result."""
    trials = (
        Trial(reproducer=run.noted(Proof, draft.finding_id).reproducer, commit=commit)
        for draft in get_queue(run).drafts
        if draft.needs_proof
        for commit in (draft.commit.job.parent, draft.commit.result.commit)
    )
    return _create_missing_jobs(run, trials)


def record_proofs(run: FixRun) -> None:
    """Drop each draft on which the reproducer fails. A later batch drafts its finding again."""
    record_trial_results(run)
    drafts = [
        replace_fields(draft, needs_proof=False)
        for draft in get_queue(run).drafts
        if not draft.needs_proof or _record_draft_proof(run, draft)
    ]
    update_queue(run, drafts=tuple(drafts))


def create_head_jobs(run: FixRun) -> list[RunReproducer]:
    """Run every valid reproducer, since a verifier may later call any of their findings fixed."""
    head_commit = get_head_checkpoint(run).commit
    trials = (
        Trial(reproducer=proof.reproducer, commit=head_commit)
        for proof in run.list_records(Proof)
        if not proof.baseline_error
    )
    return _create_missing_jobs(run, trials)


def record_head_results(run: FixRun) -> None:
    """Reopen each fixed finding whose reproducer fails on the head."""
    record_trial_results(run)
    for tracked in list_findings(run, FindingStatus.FIXED):
        if failure := find_head_failure(run, tracked.id):
            _reject_repair(run, tracked.id, summary=tracked.reason, output=failure.output)


def find_head_failure(run: FixRun, finding_id: str) -> TrialResult | None:
    """Return the run of a finding's valid reproducer on the head, if that failed."""
    proof = find_valid_proof(run, finding_id)
    result = _find_head_result(run, proof) if proof else None
    return result if result and result.outcome.is_failure else None


def find_proof_gap(run: FixRun, finding_id: str) -> str | None:
    """Return why the fix of a finding is not proven, or None if it is."""
    if not (proof := run.record(Proof, finding_id)):
        return "the verifier gave no reproducer"
    if proof.baseline_error:
        return proof.baseline_error
    if not proof.is_cured:
        return "the reproducer did not show that this fix is what removes the defect"
    result = _find_head_result(run, proof)
    return None if result and result.has_passed else "the reproducer has not passed on the head"


def _iter_batch_reproducers(run: FixRun) -> Iterator[tuple[str, Reproducer]]:
    """A reproducer that has rejected a fix is kept. Otherwise the latest verdict's is preferred."""
    for finding_id in get_queue(run).batch:
        verdict = run.noted(TrackedFinding, finding_id).verdict
        proof = run.record(Proof, finding_id)
        if verdict and verdict.reproducer and not (proof and proof.failed_repairs):
            yield finding_id, verdict.reproducer
        elif proof:
            yield finding_id, proof.reproducer


def _create_missing_jobs(run: FixRun, trials: Iterator[Trial]) -> list[RunReproducer]:
    missing_trials = (trial for trial in trials if not run.record(TrialResult, trial.key))
    return create_reproduction_jobs(run.plan, missing_trials)


def _find_head_result(run: FixRun, proof: Proof) -> TrialResult | None:
    return find_trial_result(run, proof.reproducer, get_head_checkpoint(run).commit)


def _record_draft_proof(run: FixRun, draft: Draft) -> bool:
    """Save what the reproducer shows about `draft`, and return whether the draft is kept."""
    proof = run.noted(Proof, draft.finding_id)
    before = get_trial_result(run, proof.reproducer, draft.commit.job.parent)
    after = get_trial_result(run, proof.reproducer, draft.commit.result.commit)
    if after.outcome.is_failure:
        _reject_repair(run, draft.finding_id, summary=draft.edit.description, output=after.output)
        return False
    run.note(replace_fields(proof, is_cured=before.outcome.is_failure and after.has_passed))
    return True


def _reject_repair(run: FixRun, finding_id: str, *, summary: str, output: str) -> None:
    proof, tracked = run.noted(Proof, finding_id), run.noted(TrackedFinding, finding_id)
    failed_repairs = (*proof.failed_repairs, FailedRepair(summary=summary, output=output))
    run.note(replace_fields(proof, is_cured=False, failed_repairs=failed_repairs))
    if len(failed_repairs) >= MAX_FAILED_REPAIR_COUNT:
        reason = f"its reproducer still fails after each fix. The fixer said: {summary}"
        run.note(tracked.update_status(FindingStatus.PARKED, reason))
    elif tracked.status == FindingStatus.FIXED:
        run.note(tracked.update_status(FindingStatus.OPEN, "its reproducer fails on the head"))
