"""Prints the result of a review: its findings, then the outcome."""

import os
import shutil

import click

from relook.application.run_status import RunStatus
from relook.cli.finding_view import INDENT, format_finding
from relook.engine.status import Code
from relook.workflows.core.text import format_one_line
from relook.workflows.reporting.model import Report

MIN_WIDTH, MAX_WIDTH = 40, 100
MAX_LIST_LENGTH = 10


def print_review(report: Report, status: RunStatus) -> None:
    width = max(MIN_WIDTH, min(shutil.get_terminal_size((MAX_WIDTH, 0)).columns, MAX_WIDTH))
    for finding in report.list_featured_findings():
        _print_styled(f"\n{format_finding(finding, width)}")
    history = report.details["since_last_review"] or {"fixed": []}
    fixed_items = [
        f"{item['file']}:{item['line_start']}: {item['consequence']}" for item in history["fixed"]
    ]
    _print_list("Fixed since the last review:", "green", fixed_items, width)
    if status.outcome:
        unread_items = [f"{path}: {reason}" for path, reason in sorted(report.unread.items())]
        _print_list("Not reviewed:", "red", unread_items, width)
    color = "green" if status.exit_code == Code.PASSED else "red" if status.outcome else "yellow"
    title = click.style(f"{status.outcome or status.status}:", fg=color, bold=True)
    reason = format_one_line(status.reason or "")
    lines = [format_one_line(line) for line in report.summary if line != status.reason]
    _print_styled("\n".join([f"\n{title} {reason}".rstrip(), *lines]))


def _print_list(title: str, color: str, items: list[str], width: int) -> None:
    if not items:
        return
    lines = [format_one_line(item, width - len(INDENT)) for item in items[:MAX_LIST_LENGTH]]
    if omitted_count := len(items) - len(lines):
        lines.append(f"and {omitted_count:,} more")
    _print_styled(f"\n{INDENT}".join([f"\n{click.style(title, fg=color, bold=True)}", *lines]))


def _print_styled(text: str) -> None:
    """Print `text`, whose untrusted parts are escaped. Only a terminal gets the styles."""
    click.echo(text, color=False if os.environ.get("NO_COLOR") else None)
