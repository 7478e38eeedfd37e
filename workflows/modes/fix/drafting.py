"""The `repair` and `mend` states, in which fixers draft one commit for each finding."""

from relook.engine.failures import Failure
from relook.engine.values import replace_fields
from relook.workflows.editing.checks import list_check_commands
from relook.workflows.editing.commits import CreateCommit, get_head_checkpoint
from relook.workflows.editing.fixer import FixJob
from relook.workflows.editing.stacking import DraftCommit
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.modes.fix.config import FIXER, FixRun
from relook.workflows.modes.fix.fix_queue import Draft, RegressedFix, get_queue, update_queue
from relook.workflows.modes.fix.fixing import park_finding, park_unchanged, reject_repeated_tree
from relook.workflows.modes.fix.proving import find_valid_proof


def create_fix_jobs(run: FixRun) -> list[FixJob]:
    return [_create_fix_job(run, finding_id) for finding_id in get_queue(run).batch]


def create_fix_retry_jobs(run: FixRun) -> list[FixJob]:
    """Continue from the regressed fix. The new commit replaces it, since it has the same parent."""
    regressed_fix = run.noted(RegressedFix)
    retry_job = replace_fields(
        _create_fix_job(run, get_queue(run).drafts[0].finding_id),
        commit=regressed_fix.commit,
        regressed_checks=regressed_fix.regressed_checks,
    )
    return [retry_job]


def record_drafts(run: FixRun) -> None:
    """Put the fixers' commits at the front of the queue, and park each finding that has none."""
    jobs = run.jobs(FixJob)
    commit_jobs = iter(run.jobs(CreateCommit))  # One for each fixer that replied, in their order.
    drafts = []
    for job in jobs:
        finding_id = job.findings[0].id
        if isinstance(edit := run.result(job), Failure):
            park_finding(run, finding_id, f"the fixer failed: {edit}")
            continue
        commit_job = next(commit_jobs)
        result = run.result(commit_job)
        assert not isinstance(result, Failure)
        if not result:
            park_unchanged(run, finding_id, edit)
        elif not reject_repeated_tree(run, finding_id, result):
            draft = Draft(
                finding_id=finding_id,
                edit=edit,
                commit=DraftCommit(job=commit_job, result=result),
                is_retry=bool(job.regressed_checks),
                needs_proof=bool(job.reproducers),
            )
            drafts.append(draft)
    drafted_ids = {job.findings[0].id for job in jobs}
    drafts += (draft for draft in get_queue(run).drafts if draft.finding_id not in drafted_ids)
    update_queue(run, drafts=tuple(drafts), suspect_count=0)


def _create_fix_job(run: FixRun, finding_id: str) -> FixJob:
    tracked = run.noted(TrackedFinding, finding_id)
    head_commit = get_head_checkpoint(run).commit
    proof = find_valid_proof(run, finding_id)
    return FixJob(
        role_name=FIXER,
        commit=head_commit,
        parent=head_commit,
        findings=(tracked,),
        checks=list_check_commands(run.plan),
        defers_checks=True,
        advice=tracked.reason,
        reproducers={finding_id: proof.reproducer} if proof else {},
        failed_repair=proof.failed_repairs[-1] if proof and proof.failed_repairs else None,
    )
