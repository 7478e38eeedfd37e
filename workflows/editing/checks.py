"""Runs the user's checks on a commit, one after another, in a private working tree."""

import math
from collections.abc import Sequence
from hashlib import sha256
from typing import Any, override

from relook.adapters.executors.messages import (
    CHECKOUT_TREE,
    LOCK_FILE_SUFFIXES,
    SCRATCH_TREE_PREFIX,
    CheckRequest,
    CommandResponse,
)
from relook.engine.failures import Failure, Kind
from relook.engine.jobs import AnyJob, Attempt, AttemptJob, Effect, PrerequisiteCompleted
from relook.engine.ports import ExitReason
from relook.engine.run import RunView
from relook.engine.values import Value, replace_fields
from relook.workflows.core.agent_job import SCRATCH_GROUP
from relook.workflows.core.check_result import (
    CheckResult,
    CheckStatus,
    classify_exit_code,
    truncate_output,
)
from relook.workflows.core.context import JobContext
from relook.workflows.core.run_config import RunConfig
lazy from relook.workflows.editing.check_failures import FailureSummary, find_new_failures
lazy from relook.workflows.editing.check_scripts import list_isolated_commands
lazy from relook.workflows.editing.commit_messages import apply_commit_convention
lazy from relook.workflows.editing.weakened_checks import is_safe_rewrite

# No worker is given this tree, so none can have changed what is installed in it.
CHECKS_TREE = "checks"
_MAX_ERROR_OUTPUT_LENGTH = 500
_MAX_COMPARED_OUTPUT_BYTES = 256 << 10  # The end of the output in which failures are compared.


class EarlierCheck(Value):
    """What the later commands of a series need to know about an earlier one."""

    command: str
    passed: bool
    rewrote: bool


class RewritePolicy(Value):
    """How to commit the files that a check, such as a formatter, rewrites."""

    original_commit: str  # The commit before any rewrite.
    parent: str  # If it is not `original_commit`, the new commit replaces `original_commit`.
    message: str
    commands: tuple[str, ...]  # The whole series.
    frozen_patterns: tuple[str, ...] = ()  # Only the layout of a matching file may change.
    applied_commands: tuple[str, ...] = ()  # Those whose rewrites have been committed.
    compared_commit: str | None = None  # For `Check.parent`, if that is not `parent`.


class Check(
    AttemptJob[JobContext[RunConfig], CheckRequest, CommandResponse, CheckResult], name="check"
):
    """Runs the first of `commands`, and queues the rest. A failing command is a result.

    The partial output of an interrupted check may look complete, to `make` for example. So a repeat
    starts with a new tree, and first runs the `earlier` commands again for the files they make.

    With a `rewrite_policy`, a command that rewrites tracked files ends the series. A new one starts
    on a commit with those files, or on the original commit if the command rewrites them again.
    """

    commit: str
    commands: tuple[str, ...]
    earlier: tuple[EarlierCheck, ...] = ()
    must_run: bool = False  # A command that cannot be executed stops the run, instead of failing.
    tree_name: str = CHECKS_TREE
    parent: str | None = None  # The commit with whose failures those of `commit` are compared.
    rewrite_policy: RewritePolicy | None = None

    @property
    @override
    def label(self) -> str:
        return f"check {self.commands[0]}"

    @property
    @override
    def concurrency_group(self) -> str:
        return self.tree_name

    @override
    def build_request(self, context: JobContext[RunConfig], attempt: Attempt) -> CheckRequest:
        config = context.config
        command, preceding = self._select_command(attempt)
        return CheckRequest(
            commit=self.commit,
            command=command,
            timeout_seconds=config.check_timeout,
            max_output_bytes=_MAX_COMPARED_OUTPUT_BYTES,
            tree_name=self.tree_name,
            is_first=not preceding,
            is_repeat=attempt.is_repeat,
            follows_rewrite=bool(preceding) and preceding[-1].rewrote,
            is_setup=command == config.setup,
            import_checked_commands=() if config.setup else self._list_probed_commands(context),
        )

    def _list_probed_commands(self, context: JobContext[RunConfig]) -> tuple[str, ...]:
        """Return the commands, and the lines of their scripts that may import the original code."""
        isolated_commands = list_isolated_commands(context, self.commit, self.commands)
        return tuple(dict.fromkeys([*self.commands, *isolated_commands]))

    @override
    def handle_response(
        self, context: JobContext[RunConfig], attempt: Attempt, response: CommandResponse
    ) -> CheckResult:
        command, preceding = self._select_command(attempt)
        result = self._build_result(context.config, attempt, response, command)
        if preceding == self.earlier:
            return replace_fields(
                result,
                rewritten_tree=self._select_rewritten_tree(context, result, response),
                new_failures=self._compare_failures(context, result, response),
            )
        if result.passed or not self.earlier[attempt.prerequisite_count].passed:
            raise PrerequisiteCompleted(f"ran `{command}` again first")
        output = result.output.strip()[-_MAX_ERROR_OUTPUT_LENGTH:]
        raise Failure(
            Kind.UNREPEATABLE if attempt.is_last else Kind.CRASH,
            f"`{command}` must pass again before it, and does not: {output}",
        )

    @override
    def then(self, result: CheckResult) -> Sequence[AnyJob]:
        if self.rewrite_policy and result.rewritten_tree:
            return [self._create_rewrite_job(self.rewrite_policy, result.rewritten_tree)]
        if len(self.commands) == 1:
            return []
        done = EarlierCheck(
            command=result.command, passed=result.passed, rewrote=bool(result.rewrote)
        )
        return [replace_fields(self, commands=self.commands[1:], earlier=(*self.earlier, done))]

    def _create_rewrite_job(self, policy: RewritePolicy, rewritten_tree: str) -> AnyJob:
        command = self.commands[0]
        if command in policy.applied_commands:  # It is not idempotent, so no rewrite is kept.
            return replace_fields(
                self,
                commit=policy.original_commit,
                commands=policy.commands,
                earlier=(),
                rewrite_policy=None,
            )
        applied_commands = (*policy.applied_commands, command)
        return CommitRewrite(
            tree=rewritten_tree, policy=replace_fields(policy, applied_commands=applied_commands)
        )

    def _select_rewritten_tree(
        self, context: JobContext[RunConfig], result: CheckResult, response: CommandResponse
    ) -> str | None:
        """Return the tree to commit. A failure counts too: `pre-commit` fails when it formats."""
        policy, tree = self.rewrite_policy, response.rewritten_tree
        if not policy or not tree or result.status not in ("rewrote the source", "failed"):
            return None
        if all(path.endswith(LOCK_FILE_SUFFIXES) for path in result.rewrote):
            return None
        is_safe = is_safe_rewrite(
            context, self.commit, tree, policy.parent, policy.commands, policy.frozen_patterns
        )
        return tree if is_safe else None

    def _compare_failures(
        self, context: JobContext[RunConfig], result: CheckResult, response: CommandResponse
    ) -> tuple[str, ...]:
        """Save a summary of the failures in `response`, and return those that `parent` lacks."""
        if result.passed:
            return ()
        summary = FailureSummary.from_output(response.stdout + response.stderr, result.exit_code)
        context.write_shared_value(
            _get_summary_name(self.commit, result.command), summary.model_dump_json().encode()
        )
        if not self.parent:
            return ()
        parent_summary = context.read_shared_value(_get_summary_name(self.parent, result.command))
        if not parent_summary:
            return ()
        return find_new_failures(FailureSummary.model_validate_json(parent_summary), summary)

    def _select_command(self, attempt: Attempt) -> tuple[str, tuple[EarlierCheck, ...]]:
        """Return the command that `attempt` runs, and the commands that precede it."""
        index = attempt.prerequisite_count
        if attempt.is_repeat and index < len(self.earlier):
            return self.earlier[index].command, self.earlier[:index]
        return self.commands[0], self.earlier

    def _build_result(
        self, config: RunConfig, attempt: Attempt, response: CommandResponse, command: str
    ) -> CheckResult:
        process_exit = response.process_exit
        has_result = process_exit.reason in (ExitReason.EXITED, ExitReason.TIMEOUT)
        if response.failure and (not has_result or (response.was_killed and not attempt.is_last)):
            raise response.failure.to_failure()
        output = truncate_output(response.stdout) + truncate_output(response.stderr)
        status: CheckStatus = classify_exit_code(process_exit.code)
        if response.was_killed:
            status = "killed"
        if status == "not executable" and self.must_run:
            raise Failure(Kind.MISSING_PROGRAM, f"install what it needs: {output.strip()}")
        rewrote_source = not all(
            path.endswith(LOCK_FILE_SUFFIXES) for path in response.modified_paths
        )
        if status == "passed" and rewrote_source and command != config.setup:
            status = "rewrote the source"
        return CheckResult(
            command=command,
            commit=self.commit,
            status=status,
            exit_code=process_exit.code,
            output=output,
            rewrote=response.modified_paths,
        )


class RewriteResult(Value):
    commit: str
    tree: str
    files: tuple[str, ...]  # Those that differ from the parent.


class CommitRewrite(Effect[JobContext[RunConfig], RewriteResult | None], name="commit-rewrite"):
    """Commits `tree` and restarts the series. Its result is None if `tree` equals the parent's."""

    tree: str
    policy: RewritePolicy

    @property
    @override
    def label(self) -> str:
        return f"keep the files that {self.policy.applied_commands[-1]} rewrote"

    @override
    def perform(self, context: JobContext[RunConfig]) -> RewriteResult | None:
        workspace, parent = context.workspace, self.policy.parent
        if not (
            files := tuple(change.path for change in workspace.list_changes(parent, self.tree))
        ):
            return None
        message = apply_commit_convention(context, self.policy.message, files)
        commit = workspace.create_commit(self.tree, parent, message, context.config.started_at)
        return RewriteResult(commit=commit, tree=self.tree, files=files)

    @override
    def then(self, result: RewriteResult | None) -> Sequence[Check]:
        policy = self.policy
        if result:
            (job,) = create_check_jobs(result.commit, policy.commands)
            compared_commit = policy.compared_commit or policy.parent
            return [replace_fields(job, parent=compared_commit, rewrite_policy=policy)]
        if policy.original_commit == policy.parent:  # Two rewrites cancel out.
            (job,) = create_check_jobs(policy.parent, policy.commands)
            return [replace_fields(job, parent=policy.compared_commit)]
        return ()  # The rewrite reverts the whole edit.


class ScratchSetup(Check):
    """Runs the user's `setup` in a scratch tree, since a worker's sandbox may have no network."""

    is_group_barrier = True

    tree_name: str = f"{SCRATCH_TREE_PREFIX}-0"

    @property
    @override
    def concurrency_group(self) -> str:
        return SCRATCH_GROUP

    @property
    @override
    def priority(self) -> float:
        return math.inf

    @override
    def build_request(self, context: JobContext[RunConfig], attempt: Attempt) -> CheckRequest:
        return replace_fields(super().build_request(context, attempt), prepares_scratch_tree=True)


def _get_summary_name(commit: str, command: str) -> str:
    command_hash = sha256(command.encode(errors="replace")).hexdigest()[:16]
    return f"check-failures/{commit}-{command_hash}.json"


def list_last_series_results(run: RunView[Any]) -> list[CheckResult]:
    """Return the results of the current state's last series. A rewrite supersedes earlier ones."""
    results: list[CheckResult] = []
    for job in run.jobs(Check):
        if isinstance(result := run.result(job), Failure):
            continue
        results = [*results, result] if job.earlier else [result]
        if result.rewritten_tree:
            results = []
    return results


def list_check_commands(config: RunConfig) -> tuple[str, ...]:
    """Return a series of checks. It starts with `setup`, so that the candidate is what is built."""
    return (config.setup, *config.checks) if config.setup and config.checks else config.checks


def create_check_jobs(
    commit: str, commands: Sequence[str], *, must_run: bool = False, tree_name: str = CHECKS_TREE
) -> list[Check]:
    """Return the job that starts the series `commands`, or no job if there are none."""
    if not commands:
        return []
    return [Check(commit=commit, commands=tuple(commands), must_run=must_run, tree_name=tree_name)]


def create_baseline_check_jobs(config: RunConfig, *, must_run: bool = False) -> list[Check]:
    """Check the target in the editors' tree, which is still unused, so `setup` serves them too."""
    commands = list_check_commands(config)
    return create_check_jobs(
        config.target.head, commands, must_run=must_run, tree_name=CHECKOUT_TREE
    )
