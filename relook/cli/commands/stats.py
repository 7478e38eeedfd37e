"""`relook stats`, which shows how each provider and model has done over past runs."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict

import click

from relook.application.run_summary import ModelStatistics, Statistics
from relook.cli.options import all_repositories_option, json_option
from relook.cli.output import create_client, print_stderr, print_stdout
from relook.workflows.core.text import format_count, format_duration, format_one_line

HEADER = ("provider", "model", "replies", "failures", "time", "cost", "confirmed")
TEXT_COLUMN_COUNT = 2  # These are aligned left. The other columns are numbers.


@click.command("stats")
@all_repositories_option
@json_option
def stats_command(all_repositories: bool, as_json: bool) -> None:
    """Aggregate this repository's runs by provider and model.

    `confirmed` is the share of a model's findings that a fresh worker could not refute.

    Example: relook stats --all
    """
    statistics = create_client().get_statistics(all_repositories=all_repositories)
    if as_json:
        document = {
            "runs": statistics.run_count,
            "runs_left_out": statistics.skipped_run_count,
            "models": list(map(asdict, statistics.models)),
        }
        print_stdout(json.dumps(document))
        return
    if statistics.models:
        print_stdout("\n".join(_align_columns([HEADER, *map(_format_cells, statistics.models)])))
    print_stderr(" ".join(_list_footnotes(statistics, all_repositories)))


def _list_footnotes(statistics: Statistics, all_repositories: bool) -> Iterator[str]:
    scope = "" if all_repositories else " of this repository"
    yield f"Over {format_count(statistics.run_count, 'run')}{scope}."
    if statistics.skipped_run_count:
        yield f"Skipped: {statistics.skipped_run_count:,} with no summary, which each stop writes."
    if any(row.calls_without_cost and row.cost_usd for row in statistics.models):
        yield "+ means that some calls reported no cost."


def _format_cells(row: ModelStatistics) -> Sequence[str]:
    cost = f"${row.cost_usd:,.2f}"
    if row.calls_without_cost:
        cost = f"{cost}+" if row.cost_usd else "unknown"
    confirmed = "-"
    if row.findings_judged:
        confirmed = f"{row.findings_confirmed / row.findings_judged:.0%} of {row.findings_judged:,}"
    return (
        format_one_line(row.provider),
        format_one_line(row.model or "default"),
        f"{row.replies:,}",
        f"{row.failures:,}",
        format_duration(row.seconds),
        cost,
        confirmed,
    )


def _align_columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(
            cell.ljust(widths[index]) if index < TEXT_COLUMN_COUNT else cell.rjust(widths[index])
            for index, cell in enumerate(row)
        )
