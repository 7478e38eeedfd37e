"""Reads the check results of the current state, and compares them with earlier ones."""

from collections import defaultdict
from typing import Any

from relook.engine.failures import Failure
from relook.engine.graph import End
from relook.engine.run import RunView
from relook.engine.values import replace_fields
from relook.workflows.core.check_result import CheckResult
from relook.workflows.editing.checks import Check, CommitRewrite, list_last_series_results
from relook.workflows.editing.commits import CreateCommit
from relook.workflows.editing.stacking import StackCommits

_CONCLUSIVE_STATUSES = ("passed", "failed", "timed out")


def list_check_results(run: RunView[Any]) -> list[CheckResult]:
    """Return the results of the current state's last series, with the flaky ones marked."""
    if not (results := list_last_series_results(run)):
        return []
    flaky_commands = find_flaky_commands(run, results[0].commit)
    return [
        replace_fields(result, status="flaky") if result.command in flaky_commands else result
        for result in results
    ]


def find_flaky_commands(run: RunView[Any], commit: str) -> set[str]:
    """Return the commands that have both passed and failed on the tree of `commit`.

    Results from before `resume --retry` do not count: the user may have repaired the environment.
    """
    trees_by_commit = {run.plan.target.head: run.plan.target.head_tree}
    for commit_result in filter(None, run.list_results(CreateCommit, all_states=True)):
        trees_by_commit[commit_result.commit] = commit_result.tree
    for rewrite in filter(None, run.list_results(CommitRewrite, all_states=True)):
        trees_by_commit[rewrite.commit] = rewrite.tree
    for entries in run.list_results(StackCommits, all_states=True):
        for stacked in filter(None, (entry.stacked for entry in entries)):
            trees_by_commit[stacked.result.commit] = stacked.result.tree
    tree = trees_by_commit.get(commit, commit)
    retry_transition = _find_last_terminal_transition(run)
    outcomes_by_command = defaultdict(set)
    for job in run.jobs(Check, all_states=True):
        result = run.result(job)
        if (
            not isinstance(result, Failure)
            and result.status in _CONCLUSIVE_STATUSES
            and trees_by_commit.get(job.commit, job.commit) == tree
            and run.get_transition_number(job) > retry_transition
        ):
            outcomes_by_command[result.command].add(result.passed)
    return {command for command, outcomes in outcomes_by_command.items() if len(outcomes) > 1}


def _find_last_terminal_transition(run: RunView[Any]) -> int:
    """Return the number of the last transition to a terminal state, or 0 if there is none."""
    visits = enumerate(run.list_visited_states(), 1)
    numbers = (number for number, name in visits if isinstance(run.graph.states[name], End))
    return max(numbers, default=0)
