"""Runs reproducers in the check sandbox, in a few working trees at once."""

from collections.abc import Iterable, Sequence
from typing import Any, Self, override

from relook.adapters.executors.messages import LOCK_FILE_SUFFIXES, CheckRequest, CommandResponse
from relook.engine.failures import Kind, RecoveryAction
from relook.engine.jobs import Attempt, AttemptJob, PrerequisiteCompleted
from relook.engine.ports import ExitReason
from relook.engine.run import RunView
from relook.engine.values import Record, Value, replace_fields
from relook.workflows.core.check_result import truncate_output
from relook.workflows.core.context import JobContext
from relook.workflows.core.run_config import RunConfig
from relook.workflows.findings.reproducers import Reproducer, ReproductionOutcome

# Each tree needs its own copy of the project's dependencies.
MAX_TREE_COUNT = 4
MAX_TIMEOUT_SECONDS = 600
_TREE_PREFIX = "reproduction"
_MAX_SEARCHED_OUTPUT_BYTES = 256 << 10


class Trial(Value):
    """A request to run `reproducer` on `commit`."""

    reproducer: Reproducer
    commit: str

    @property
    def key(self) -> str:
        return f"{self.commit} {self.reproducer.compute_digest()}"


class TrialResult(Record, name="reproduction-result"):
    trial_key: str
    outcome: ReproductionOutcome
    output: str  # Its end, or why it was not run.
    modified_paths: tuple[str, ...] = ()  # The tracked files that it replaced or changed.

    @property
    @override
    def key(self) -> str:
        return self.trial_key

    @property
    def has_passed(self) -> bool:
        return self.outcome == ReproductionOutcome.PASSED

    def find_baseline_error(self) -> str | None:
        """Return why this run, on the code before a fix, does not show the defect."""
        if self.outcome == ReproductionOutcome.NOT_RUN:
            last_line = self.output.strip().rpartition("\n")[2]
            return f"the reproducer could not be run: {last_line}"
        if self.modified_paths:
            return f"the reproducer changes the tracked file {self.modified_paths[0]}"
        if self.has_passed:
            return "the reproducer passed before the fix"
        if self.outcome != ReproductionOutcome.REPRODUCED:
            return "before the fix, the reproducer failed for a reason other than the claimed one"
        return None


class RunReproducer(
    AttemptJob[JobContext[RunConfig], CheckRequest, CommandResponse, TrialResult], name="reproduce"
):
    """Runs the first of `trials` after the user's `setup`, and queues the rest for its tree."""

    trials: tuple[Trial, ...]
    tree_name: str
    is_set_up: bool = False  # The tree has the output of `setup` for the first trial's commit.

    @property
    @override
    def label(self) -> str:
        return f"run a reproducer on {self.trials[0].commit[:12]}"

    @property
    @override
    def concurrency_group(self) -> str:
        return self.tree_name

    @override
    def build_request(self, context: JobContext[RunConfig], attempt: Attempt) -> CheckRequest:
        config, trial = context.config, self.trials[0]
        request = CheckRequest(
            commit=trial.commit,
            command=trial.reproducer.command,
            timeout_seconds=config.check_timeout,
            max_output_bytes=_MAX_SEARCHED_OUTPUT_BYTES,
            tree_name=self.tree_name,
            is_first=not config.setup,
            is_repeat=attempt.is_repeat,
            follows_rewrite=True,  # The reset removes the previous reproducer's files.
            is_setup=False,
            is_optional=True,
        )
        if self._needs_setup(config, attempt):
            return replace_fields(request, command=config.setup, is_first=True, is_setup=True)
        return replace_fields(
            request,
            timeout_seconds=min(config.check_timeout, MAX_TIMEOUT_SECONDS),
            files={file.path: file.content for file in trial.reproducer.files},
        )

    @override
    def handle_response(
        self, context: JobContext[RunConfig], attempt: Attempt, response: CommandResponse
    ) -> TrialResult:
        process_exit, output = response.process_exit, response.stdout + response.stderr
        has_result = process_exit.reason in (ExitReason.EXITED, ExitReason.TIMEOUT)
        if response.failure and (not has_result or (response.was_killed and not attempt.is_last)):
            raise response.failure.to_failure()
        if not self._needs_setup(context.config, attempt):
            outcome = self.trials[0].reproducer.classify_run(process_exit.code, output)
        elif response.failure:
            outcome, output = ReproductionOutcome.NOT_RUN, f"{output}\n`setup` failed"
        else:
            raise PrerequisiteCompleted("ran `setup` first")
        return TrialResult(
            trial_key=self.trials[0].key,
            outcome=outcome,
            output=truncate_output(output),
            modified_paths=tuple(
                path for path in response.modified_paths if not path.endswith(LOCK_FILE_SUFFIXES)
            ),
        )

    @override
    def then(self, result: TrialResult) -> Sequence[Self]:
        finished_trial, *trials = self.trials
        if not trials:
            return ()
        is_intact = result.outcome != ReproductionOutcome.NOT_RUN and not result.modified_paths
        is_set_up = is_intact and trials[0].commit == finished_trial.commit
        return [replace_fields(self, trials=tuple(trials), is_set_up=is_set_up)]

    @override
    def get_recovery_action(self, kind: Kind) -> RecoveryAction:
        """A run without checks needs no sandbox. If there is none, its fixes stay unproven."""
        if kind == Kind.MISSING_PROGRAM:
            return RecoveryAction.GIVE_UP
        return super().get_recovery_action(kind)

    def _needs_setup(self, config: RunConfig, attempt: Attempt) -> bool:
        is_set_up = attempt.prerequisite_count or (self.is_set_up and not attempt.is_repeat)
        return bool(config.setup) and not is_set_up


def create_reproduction_jobs(config: RunConfig, trials: Iterable[Trial]) -> list[RunReproducer]:
    """Return the jobs that run each distinct one of `trials`, whose reproducers must be valid."""
    distinct_trials = tuple({trial.key: trial for trial in trials}.values())
    tree_count = min(len(distinct_trials), config.workers, MAX_TREE_COUNT)
    return [
        RunReproducer(
            trials=distinct_trials[index::tree_count], tree_name=f"{_TREE_PREFIX}-{index}"
        )
        for index in range(tree_count)
    ]


def record_trial_results(run: RunView[Any]) -> None:
    """Save a result for every trial of the current state, including those that a failure ended."""
    run.note(*run.list_results(RunReproducer))
    for job, failure in run.list_failures(RunReproducer):
        outcome = ReproductionOutcome.NOT_RUN
        for trial in job.trials:
            run.note(TrialResult(trial_key=trial.key, outcome=outcome, output=str(failure)))


def find_trial_result(run: RunView[Any], reproducer: Reproducer, commit: str) -> TrialResult | None:
    """Return the saved result of `reproducer` on `commit`, or None if it has not run there."""
    return run.record(TrialResult, Trial(reproducer=reproducer, commit=commit).key)


def get_trial_result(run: RunView[Any], reproducer: Reproducer, commit: str) -> TrialResult:
    """Return the saved result of `reproducer` on `commit`, where it must have run."""
    return run.noted(TrialResult, Trial(reproducer=reproducer, commit=commit).key)
