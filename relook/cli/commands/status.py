"""`relook status` and `list`, which never wait for a driver and import nothing slow."""

import json
from collections.abc import Callable, Iterator, Sequence

import click

from relook.application.run_handle import RunHandle
from relook.application.run_status import RunStatus
from relook.application.run_summary import RunSummary
from relook.cli.formatting import (
    format_budgets,
    format_rate_limit,
    format_timestamp,
    format_worker,
)
from relook.cli.options import all_repositories_option, json_option, run_argument
from relook.cli.output import create_client, print_error, print_stderr, print_stdout
from relook.cli.run_result import suggest_next_command
from relook.engine.errors import InvalidRequestError
from relook.workflows.core.spend import format_spend
from relook.workflows.core.text import format_one_line


@click.command("status")
@run_argument
@json_option
def status_command(reference: str | None, as_json: bool) -> None:
    """Show the status of a run.

    RUN is an id, a unique prefix or a run directory. The default is the latest run of this
    repository.

    Example: relook status --json
    """
    run = create_client().get_run(reference)
    status = run.get_status()
    print_stdout(status.to_json() if as_json else "\n".join(_format_status(run, status)))


@click.command("list")
@all_repositories_option
@click.option("--mode", metavar="MODE", help="Only runs of this mode.")
@click.option(
    "--status",
    "status_name",
    metavar="STATUS",
    help="Only runs with this status, such as waiting, or this outcome, such as failed.",
)
@json_option
def list_command(
    all_repositories: bool, mode: str | None, status_name: str | None, as_json: bool
) -> None:
    """List this repository's runs, newest first, with their open findings and their cost.

    Example: relook list --mode review --status failed
    """
    client = create_client()
    runs = client.list_runs(all_repositories=all_repositories, mode=mode, status=status_name)
    if as_json:
        statuses = _read_newest_first(runs, RunHandle.get_status)
        print_stdout(json.dumps([status.to_dict() for status in statuses]))
    elif summaries := _read_newest_first(runs, RunHandle.get_summary):
        print_stdout("\n".join(_format_row(summary, all_repositories) for summary in summaries))
    elif mode or status_name:
        print_stderr("No run matches.")
    elif all_repositories:
        print_stderr("No runs.")
    else:
        print_stderr("No runs here; --all shows every repository's.")


def _read_newest_first[RowT: (RunStatus, RunSummary)](
    runs: Sequence[RunHandle], read_row: Callable[[RunHandle], RowT]
) -> list[RowT]:
    """Return `read_row` of each run. An unreadable run is reported and skipped."""
    rows = []
    for run in runs:
        try:
            rows.append(read_row(run))
        except InvalidRequestError as error:
            print_error(error.format_message())
    return sorted(rows, key=lambda row: row.created_at, reverse=True)


def _format_row(summary: RunSummary, include_repository: bool) -> str:
    target = f"{summary.repository}: {summary.target}" if include_repository else summary.target
    columns = (
        summary.id,
        format_timestamp(summary.created_at),
        f"{summary.mode:8}",
        f"{summary.outcome or summary.status:17}",
        f"{_format_open_findings(summary.open_finding_count):>9}",
        f"{_format_cost(summary):>8}",
        format_one_line(target),
    )
    return "  ".join(columns)


def _format_open_findings(finding_count: int | None) -> str:
    return "-" if finding_count is None else f"{finding_count} open"


def _format_cost(summary: RunSummary) -> str:
    """Return the cost, with a plus sign if some calls have none, or `$?` if none has one."""
    if summary.cost_usd is None and summary.call_count:
        return "$?"
    return f"${summary.cost_usd or 0:.2f}{'' if summary.is_cost_complete else '+'}"


def _format_status(run: RunHandle, status: RunStatus) -> Iterator[str]:
    position = status.outcome or f"in state {status.state or 'none yet'}"
    yield f"run      {status.id}: {status.mode}, {format_one_line(status.target)}"
    yield f"status   {status.status}, {position}"
    if status.reason:
        yield f"reason   {status.reason}".replace("\n", "\n         ")
    for name, value in status.progress.items():
        text = ("; ".join(value) or "none") if isinstance(value, list) else str(value)
        yield f"progress {name.replace('_', ' ')}: {format_one_line(text)}"
    for worker in status.workers:
        start_time = format_timestamp(worker.started_at)
        description = format_worker(worker.label, worker.provider, worker.host)
        yield f"worker   {description}, since {start_time}"
    for rate_limit in status.rate_limits:
        yield f"waiting  {format_rate_limit(rate_limit)}"
    yield f"budgets  {format_budgets(status.budgets) or 'none'}"
    yield f"spend    {format_spend(status.spend)}"
    if status.branch:
        yield f"branch   {status.branch}"
    yield f"rundir   {status.rundir}"
    yield f"next     {suggest_next_command(run, status)}"
