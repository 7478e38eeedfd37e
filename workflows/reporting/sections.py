"""The sections that several modes' reports share."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from relook.engine.rows import AttemptRow
from relook.engine.run import RunView
from relook.workflows.core.check_result import CheckResult
from relook.workflows.core.run_config import RoleAssignment, RunConfig
from relook.workflows.core.text import format_code_span, format_count
from relook.workflows.reporting.model import Block, Section, Table, Verbatim, make_table


def build_checks_section(config: RunConfig, results: Sequence[CheckResult]) -> Section:
    """Return a table of `results`, followed by the output of each check that did not pass."""
    if not config.checks:
        return Section(title="Checks", blocks=["This run has no checks."])
    if not results:
        return Section(title="Checks", blocks=["The checks have not run."])
    rows = [
        [format_code_span(result.command), result.status, result.commit[:12]] for result in results
    ]
    blocks = make_table(["Command", "Result", "Commit"], rows)
    for result in results:
        command = format_code_span(result.command)
        if result.rewrote:
            blocks.append(f"{command} rewrote {', '.join(result.rewrote)}; that was undone.")
        if result.status == "flaky":
            blocks.append(f"{command} is flaky: it both failed and passed on this tree.")
        if not result.passed:
            blocks += [f"The end of the output of {command}:", Verbatim(text=result.output)]
    return Section(title="Checks", blocks=blocks)


def build_unreviewed_section(unreviewed: Mapping[str, str], skipped: Mapping[str, str]) -> Section:
    """Return a table of the files that were not reviewed. Both mappings give a reason by path."""
    rows = [[path, reason] for path, reason in sorted(unreviewed.items())]
    rows += [[path, f"skipped: {reason}"] for path, reason in sorted(skipped.items())]
    blocks = make_table(["File", "Reason"], rows) or ["No file in scope is unreviewed."]
    return Section(title="Unreviewed files", blocks=blocks)


def build_workers_section(run: RunView[Any]) -> Section:
    """Return each role's provider, and the usage of each provider by task type."""
    role_rows = [
        [role_name, str(assignment), _describe_assignment(assignment, run.plan)]
        for role_name, assignment in run.plan.role_assignments.items()
    ]
    attempts_by_task = defaultdict(list)
    for attempt in run.list_attempts():
        if attempt.provider:
            attempts_by_task[attempt.provider, attempt.task_type or ""].append(attempt)
    usage_rows = [
        [provider, task_type, *_format_usage_cells(attempts)]
        for (provider, task_type), attempts in attempts_by_task.items()
    ]
    usage_columns = ["Provider", "Task", "Calls", "Failed", "Tokens in", "Tokens out", "USD"]
    blocks: list[Block] = [
        Table(head=["Role", "Provider", "Notes"], rows=role_rows),
        *make_table(usage_columns, usage_rows),
    ]
    return Section(title="Workers and spend", blocks=blocks, is_appendix=True)


def build_static_analysis_notices(reviewer: RoleAssignment) -> list[str]:
    """Return one line for the summary if `reviewer` is a static analyzer, and otherwise none."""
    if reviewer.is_agent:
        return []
    return [f"Static analysis ({reviewer.provider}), not a model, did this review."]


def _describe_assignment(assignment: RoleAssignment, config: RunConfig) -> str:
    if not assignment.is_agent:
        return "static analysis, not a model"
    shell_access = "has a shell" if assignment.has_shell else "no shell"
    access = "unconfined" if config.unconfined else shell_access
    return f"model family {assignment.family or 'unknown'}; {access}"


def _format_usage_cells(attempts: Sequence[AttemptRow]) -> list[str]:
    return [
        str(len(attempts)),
        str(sum(attempt.failure is not None for attempt in attempts)),
        _format_total([attempt.input_tokens for attempt in attempts], ","),
        _format_total([attempt.output_tokens for attempt in attempts], ","),
        _format_total([attempt.cost_usd for attempt in attempts], ".2f"),
    ]


def _format_total(amounts: Sequence[float | None], format_spec: str) -> str:
    """Return the sum of `amounts`. An amount of None is shown as unknown, and never as zero."""
    known_amounts = [amount for amount in amounts if amount is not None]
    if not known_amounts:
        return "unknown"
    total = format(sum(known_amounts), format_spec)
    unknown_count = len(amounts) - len(known_amounts)
    return f"{total} + {format_count(unknown_count, 'call')} unknown" if unknown_count else total
