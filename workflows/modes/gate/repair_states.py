"""The states that follow the receipt: at most one repair, and closure by the checks."""

from relook.engine.failures import Failure
from relook.engine.jobs import AnyJob
from relook.engine.values import dump_fields, replace_fields
from relook.workflows.core.text import format_one_line
from relook.workflows.editing.check_history import list_check_results
from relook.workflows.editing.checks import list_check_commands
from relook.workflows.editing.commits import Checkpoint, CommitResult, CreateCommit, find_new_commit
from relook.workflows.editing.publishing import create_branch_jobs
from relook.workflows.modes.gate.assurance import build_assurance
from relook.workflows.modes.gate.config import FIXER, GateRun
from relook.workflows.modes.gate.findings import GateVerdict
from relook.workflows.modes.gate.grant_states import (
    SaveGrant,
    create_save_jobs,
    get_grant,
    update_grant,
)
from relook.workflows.modes.gate.proving import CheckedRepair, collect_proofs, get_reproducers
from relook.workflows.modes.gate.receipt import Receipt
from relook.workflows.modes.gate.repair_jobs import (
    AwaitRepair,
    GateFixJob,
    RepairValidation,
    ValidateRepair,
)
from relook.workflows.modes.gate.review_grant import (
    FAILED_CHECKS_PREFIX,
    FIXER_REPAIR,
    Closure,
    GateResult,
    Outcome,
)

MAX_SUMMARY_LENGTH = 500
OUTCOME_BY_FINAL_VERDICT: frozendict[GateVerdict, Outcome] = frozendict(
    {
        GateVerdict.ACCEPT: "accept",
        GateVerdict.ACCEPT_WITH_FINDINGS: "accept-with-findings",
        GateVerdict.BLOCK: "block",
    }
)


def record_final_verdict(run: GateRun) -> None:
    """Record the result if no repair will follow the receipt."""
    receipt = _get_receipt(run)
    if outcome := OUTCOME_BY_FINAL_VERDICT.get(receipt.verdict):
        update_grant(run, result=GateResult(outcome=outcome, blocker=receipt.blocker))
    elif FIXER in run.plan.role_assignments and not _list_closure_checks(run):
        # Do not pay for a repair that could never close the gate.
        _return_to_owner(run, "a repair is required, and there is no check to close the gate with")


def has_fixer_or_submitted_repair(run: GateRun) -> bool:
    return FIXER in run.plan.role_assignments or has_submitted_repair(run)


def has_submitted_repair(run: GateRun) -> bool:
    return _find_submitted_commit(run) is not None


def create_question_jobs(run: GateRun) -> list[AwaitRepair]:
    receipt = _get_receipt(run)
    finding_ids = ", ".join(tracked.id for tracked in receipt.list_serious_findings())
    check_hint = "" if receipt.closure_checks else " and a --check"
    text = (
        f"Repair {finding_ids}, changing only {', '.join(receipt.write_set)}. Commit that on top"
        f" of {receipt.candidate_revision[:12]}, and run the gate with it{check_hint}; or run the"
        f" gate again with --fixer{check_hint}."
    )
    return [AwaitRepair(text=text)]


def find_released_reservation(run: GateRun) -> str | None:
    """Return a reason if the question was answered without a repair commit."""
    if has_submitted_repair(run):
        return None
    return "the unit has continued in another run, or was amended"


def create_grant_jobs(run: GateRun) -> list[SaveGrant]:
    """Spend the grant's repair, and save that before the repair is made or validated."""
    update_grant(run, repair_source=_find_submitted_commit(run) or FIXER_REPAIR)
    return create_save_jobs(run)


def create_fix_jobs(run: GateRun) -> list[GateFixJob]:
    receipt = _get_receipt(run)
    job = GateFixJob(
        role_name=FIXER,
        commit=run.plan.target.head,
        parent=run.plan.target.head,
        findings=tuple(receipt.list_serious_findings()),
        checks=_list_closure_checks(run),
        write_set=receipt.write_set,
        reproducers=get_reproducers(run),
    )
    return [job]


def record_fix(run: GateRun) -> None:
    """Return the unit to its owner unless a commit contains all of the fixer's edits."""
    result = run.get_single_result(GateFixJob)
    if isinstance(result, Failure):
        _return_to_owner(run, f"the fixer failed: {result}")
    elif result.edits.excluded_paths:
        _return_to_owner(run, f"no commit can contain all of the repair: {result.description}")
    elif not find_new_commit(run):
        summary = format_one_line(result.summary, MAX_SUMMARY_LENGTH)
        _return_to_owner(run, f"the fixer changed nothing: {summary}")


def create_closure_jobs(run: GateRun) -> list[ValidateRepair]:
    commit_results = run.list_results(CreateCommit, all_states=True)
    fixer_commits = (result.commit for result in commit_results if result)
    commit_jobs = run.jobs(CreateCommit, all_states=True)
    submitted_commit = _find_submitted_commit(run)
    job = ValidateRepair(
        commit=submitted_commit or next(fixer_commits),
        commit_message=None if submitted_commit else commit_jobs[0].message,
        receipt=_get_receipt(run),
        checks=_list_closure_checks(run),
    )
    return [job]


def record_closure(run: GateRun) -> None:
    """Close the gate, or go on to `prove`, if the repair is valid and passes every check."""
    (repair,) = run.list_results(ValidateRepair)
    if rewrite_commit := find_new_commit(run):
        repair = _apply_rewrite(repair, rewrite_commit, _get_receipt(run))
    check_results = list_check_results(run)
    assurance = build_assurance(check_results, _list_closure_checks(run), repair.commit)
    closure = Closure(
        commit=repair.commit,
        tree=repair.tree,
        changed_paths=repair.files,
        tests=assurance.entries,
        reverted_paths=repair.reverted_paths,
    )
    if repair.violations:
        _return_to_owner(run, f"the repair {'; and it '.join(repair.violations)}", closure)
    elif failure := assurance.find_failure():
        _return_to_owner(run, f"{FAILED_CHECKS_PREFIX}: {failure}", closure)
    elif get_reproducers(run):
        checkpoint = repair.to_checkpoint(check_results)
        run.note(
            CheckedRepair(closure=closure, checkpoint=checkpoint, transition_number=run.transition)
        )
    else:
        _close_gate(run, closure, repair.to_checkpoint(check_results))


def record_proofs(run: GateRun) -> None:
    """Close the gate if each reproducer that shows its defect on the candidate passes."""
    repair = run.noted(CheckedRepair)
    closure = replace_fields(repair.closure, proofs=collect_proofs(run))
    if failed_ids := [proof.id for proof in closure.proofs if proof.prevents_closure]:
        failure = f"the reproducer of {', '.join(failed_ids)} does not pass"
        _return_to_owner(run, f"{FAILED_CHECKS_PREFIX}: {failure}", closure)
    else:
        _close_gate(run, closure, repair.checkpoint)


def has_failed_repair_checks(run: GateRun) -> bool:
    """Return whether this run validated a repair, and only the checks rejected it."""
    grant = get_grant(run)
    return grant.run_id == run.id and grant.result is not None and grant.result.has_failed_checks


def create_final_jobs(run: GateRun) -> list[AnyJob]:
    """Return the jobs that publish the fixer's repair, if it passed, and save the result."""
    return [*create_branch_jobs(run), *create_save_jobs(run)]


def _apply_rewrite(
    repair: RepairValidation, rewrite_commit: CommitResult, receipt: Receipt
) -> RepairValidation:
    """Return `repair` as `rewrite_commit`, which must change the same files of the write set."""
    violations = []
    if extra_paths := sorted(set(rewrite_commit.files).difference(receipt.write_set)):
        violations.append(f"has a check rewrite {', '.join(extra_paths)}, outside the write set")
    if reverted_paths := sorted(set(repair.files).difference(rewrite_commit.files)):
        violations.append(f"is reverted by a check in {', '.join(reverted_paths)}")
    return replace_fields(
        repair,
        **dump_fields(rewrite_commit, "commit", "tree", "files"),
        violations=(*repair.violations, *violations),
    )


def _get_receipt(run: GateRun) -> Receipt:
    receipt = get_grant(run).receipt
    assert receipt
    return receipt


def _find_submitted_commit(run: GateRun) -> str | None:
    """Return the user's repair commit, from an answer or else from a follow-up run's config."""
    submissions = run.list_results(AwaitRepair, all_states=True)
    return submissions[-1].commit if submissions else run.plan.repair_commit


def _list_closure_checks(run: GateRun) -> tuple[str, ...]:
    """Return the config's checks, which include the receipt's, and any that the user added."""
    checks = list(run.plan.checks)
    for submission in run.list_results(AwaitRepair, all_states=True):
        checks += submission.checks
    return list_check_commands(replace_fields(run.plan, checks=tuple(dict.fromkeys(checks))))


def _close_gate(run: GateRun, closure: Closure, checkpoint: Checkpoint) -> None:
    update_grant(run, result=GateResult(outcome="closed", closure=closure))
    if get_grant(run).repair_source == FIXER_REPAIR:
        run.note(checkpoint)


def _return_to_owner(run: GateRun, blocker: str, closure: Closure | None = None) -> None:
    result = GateResult(outcome="returned-to-owner", blocker=blocker, closure=closure)
    update_grant(run, result=result)
