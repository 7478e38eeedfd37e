"""The states that grade a commit: they queue each eval's trials, and combine the results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from relook.adapters.executors.messages import CHECKOUT_TREE
from relook.engine.failures import Failure
from relook.engine.jobs import AnyJob
from relook.engine.values import replace_fields
from relook.workflows.editing.check_history import find_flaky_commands
from relook.workflows.editing.checks import (
    CHECKS_TREE,
    Check,
    create_check_jobs,
    list_last_series_results,
)
from relook.workflows.editing.commits import (
    enable_rewrite_commits,
    find_new_commit,
    get_head_checkpoint,
)
from relook.workflows.modes.loop.config import LoopRun
from relook.workflows.modes.loop.contract import get_contract
from relook.workflows.modes.loop.evals import Eval
from relook.workflows.modes.loop.grades import (
    Grade,
    is_sandbox_missing,
    list_baseline_grades,
    list_head_grades,
)
from relook.workflows.modes.loop.rounds import has_built
from relook.workflows.modes.loop.trials import JudgeRubric, RunInSandbox, SetUpTrials, Trial

_NO_SANDBOX_TRIAL = Trial(
    status="not executable",
    evidence="the user has not approved this command, and the worker has no sandbox to run it in",
)
_NO_RESULT_TRIAL = Trial(status="not executable", evidence="its process gave no result")


def create_baseline_jobs(run: LoopRun) -> list[AnyJob]:
    contract = get_contract(run)
    return _create_trial_jobs(run, contract.baseline_commit, contract.suite.eval)


def record_baseline_grades(run: LoopRun) -> None:
    contract = get_contract(run)
    _record_grades(run, contract.baseline_commit, contract.suite.eval)


def create_head_jobs(run: LoopRun) -> list[AnyJob]:
    commit = get_head_checkpoint(run).commit
    return _create_trial_jobs(run, commit, _list_ungraded_evals(run), keeps_rewrites=True)


def record_head_grades(run: LoopRun) -> None:
    evals = _list_ungraded_evals(run)
    if rewrite_commit := find_new_commit(run):
        run.note(rewrite_commit.to_checkpoint(()))
    _record_grades(run, get_head_checkpoint(run).commit, evals)


def create_retry_jobs(run: LoopRun) -> list[AnyJob]:
    return _create_trial_jobs(run, get_head_checkpoint(run).commit, _list_unpassed_evals(run))


def record_retry_grades(run: LoopRun) -> None:
    _record_grades(run, get_head_checkpoint(run).commit, _list_unpassed_evals(run))


def _list_unpassed_evals(run: LoopRun) -> list[Eval]:
    return [grade.eval for grade in list_head_grades(run) if grade.status != "passed"]


def create_sweep_jobs(run: LoopRun) -> list[AnyJob]:
    return _create_trial_jobs(run, get_head_checkpoint(run).commit, list_sweep_evals(run))


def record_sweep_grades(run: LoopRun) -> None:
    _record_grades(run, get_head_checkpoint(run).commit, list_sweep_evals(run))


def list_sweep_evals(run: LoopRun) -> Sequence[Eval]:
    """Return the evals that the final sweep repeats on the head: those that cost no model call."""
    return () if run.plan.only_loop else _select_trusted_evals(run, get_contract(run).suite.eval)


def _list_ungraded_evals(run: LoopRun) -> Sequence[Eval]:
    # A commit is graded once, so that a round without an edit cannot retry a flaky eval.
    return () if list_head_grades(run) else get_contract(run).suite.eval


def _select_trusted_evals(run: LoopRun, evals: Sequence[Eval]) -> list[Eval]:
    """Return the evals that relook runs itself, since the user wrote or approved their commands."""
    unapproved_ids = get_contract(run).unapproved_eval_ids
    return [eval_ for eval_ in evals if eval_.command and eval_.id not in unapproved_ids]


def _expand_trials(evals: Sequence[Eval]) -> list[Eval]:
    return [eval_ for eval_ in evals for _ in range(eval_.trials)]


def _create_trial_jobs(
    run: LoopRun, commit: str, evals: Sequence[Eval], *, keeps_rewrites: bool = False
) -> list[AnyJob]:
    trusted_evals = _select_trusted_evals(run, evals)
    worker_evals = [eval_ for eval_ in evals if eval_ not in trusted_evals]
    trusted_jobs = _create_trusted_jobs(run, commit, trusted_evals)
    if keeps_rewrites:
        trusted_jobs = enable_rewrite_commits(trusted_jobs, get_contract(run).suite.frozen)
    return [*trusted_jobs, *_create_worker_jobs(run, commit, worker_evals)]


def _create_trusted_jobs(run: LoopRun, commit: str, evals: Sequence[Eval]) -> list[Check]:
    commands = [eval_.grader for eval_ in _expand_trials(evals)]
    if has_built(run) and not commands:
        return []
    if run.plan.setup:
        commands.insert(0, run.plan.setup)
    # Before the first build, `setup` runs even without evals, to prepare the builder's tree.
    tree_name = CHECKS_TREE if has_built(run) else CHECKOUT_TREE
    return create_check_jobs(commit, commands, tree_name=tree_name)


def _create_worker_jobs(run: LoopRun, commit: str, evals: Sequence[Eval]) -> list[AnyJob]:
    role_name, setup = run.plan.evaluator_role, run.plan.setup
    trial_evals = _expand_trials(evals)
    judge_jobs = [
        JudgeRubric(role_name=role_name, commit=commit, eval_id=eval_.id, rubric=eval_.rubric)
        for eval_ in trial_evals
        if eval_.rubric
    ]
    sandbox_jobs = tuple(
        RunInSandbox(role_name=role_name, commit=commit, eval_id=eval_.id, command=eval_.command)
        for eval_ in trial_evals
        if eval_.command and not is_sandbox_missing(run, eval_)
    )
    if sandbox_jobs and setup:
        return [*judge_jobs, SetUpTrials(commit=commit, commands=(setup,), trials=sandbox_jobs)]
    return [*judge_jobs, *sandbox_jobs]


def _record_grades(run: LoopRun, commit: str, evals: Sequence[Eval]) -> None:
    contract = get_contract(run)
    trials_by_eval_id = defaultdict(list)
    trusted_trials = _collect_trusted_trials(run, _select_trusted_evals(run, evals))
    for eval_id, trial in (*trusted_trials, *_collect_worker_trials(run)):
        trials_by_eval_id[eval_id].append(trial)
    runnable_ids = {
        grade.eval.id for grade in list_baseline_grades(run, contract) if not grade.is_inconclusive
    }
    flaky_commands = find_flaky_commands(run, commit)
    for eval_ in evals:
        trials = trials_by_eval_id[eval_.id] or [_NO_SANDBOX_TRIAL]
        trial = _select_deciding_trial(eval_, trials)
        if trial.status == "not executable" and trial.basis and eval_.id in runnable_ids:
            # It ran on the original code, so the change broke it, as with a build error.
            trial = replace_fields(trial, status="failed")
        if eval_.command in flaky_commands and eval_.required_pass_count == eval_.trials:
            trial = _mark_trial_as_flaky(trial)
        grade = Grade(
            eval=eval_,
            commit=commit,
            revision=contract.revision,
            status=trial.status,
            pass_count=sum(other.status == "passed" for other in trials),
            evidence=trial.evidence,
            basis=trial.basis,
        )
        run.note(grade)


def _mark_trial_as_flaky(trial: Trial) -> Trial:
    status = "invalid" if trial.status == "passed" else trial.status
    evidence = f"{trial.evidence}\nflaky: it both failed and passed on this tree"
    return replace_fields(trial, status=status, evidence=evidence)


def _select_deciding_trial(eval_: Eval, trials: Sequence[Trial]) -> Trial:
    """Return a pass if enough `trials` passed, a failure if too many failed, or else neither."""
    passed_trials = [trial for trial in trials if trial.status == "passed"]
    if len(passed_trials) >= eval_.required_pass_count:
        return passed_trials[0]
    failed_trials = [trial for trial in trials if trial.status == "failed"]
    if len(failed_trials) > eval_.trials - eval_.required_pass_count:
        return failed_trials[0]
    return next(trial for trial in trials if trial.status not in ("passed", "failed"))


def _collect_trusted_trials(run: LoopRun, evals: Sequence[Eval]) -> Iterator[tuple[str, Trial]]:
    """Yield each eval id and trial. The results are in the order of `_create_trusted_jobs`."""
    trials = map(Trial.from_check_result, list_last_series_results(run))
    setup_trial = next(trials, _NO_RESULT_TRIAL) if run.plan.setup else None
    for eval_ in _expand_trials(evals):
        if setup_trial and setup_trial.status != "passed":
            yield eval_.id, _make_failed_setup_trial(setup_trial)
        else:
            yield eval_.id, next(trials, _NO_RESULT_TRIAL)


def _collect_worker_trials(run: LoopRun) -> Iterator[tuple[str, Trial]]:
    """Yield each eval id and trial, including the trials that a failed `setup` prevented."""
    jobs: list[JudgeRubric | RunInSandbox] = [*run.jobs(JudgeRubric), *run.jobs(RunInSandbox)]
    for job in jobs:
        if isinstance(trial := run.result(job), Failure):
            trial = Trial(status="not executable", evidence=f"the worker failed: {trial}")
        yield job.eval_id, trial
    for setup_job in run.jobs(SetUpTrials):
        result = run.result(setup_job)
        setup_trial = (
            _NO_RESULT_TRIAL if isinstance(result, Failure) else Trial.from_check_result(result)
        )
        if setup_trial.status != "passed":
            for job in setup_job.trials:
                yield job.eval_id, _make_failed_setup_trial(setup_trial)


def _make_failed_setup_trial(setup_trial: Trial) -> Trial:
    evidence = f"setup failed: {setup_trial.evidence}"
    return Trial(status="not executable", evidence=evidence, basis=setup_trial.basis)
