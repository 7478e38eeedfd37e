"""Formats findings for a terminal, as a compiler formats its diagnostics."""

import textwrap
from collections.abc import Iterator

import click

from relook.workflows.core.text import escape_control_characters, format_count, format_one_line
from relook.workflows.reporting.model import ReportedFinding

COLOR_BY_SEVERITY = frozendict(blocker="bright_red", major="red", minor="yellow", nit="cyan")
LABEL_BY_BASELINE = frozendict(new="new", known="still open")
MAX_SOURCE_LINE_COUNT = 8
MAX_TEXT_LENGTH = 1000  # The report has the complete text.
INDENT = "  "
LABEL_WIDTH = len("Evidence: ")


def format_finding(finding: ReportedFinding, width: int) -> str:
    """Return `finding` with ANSI styles, wrapped at `width`. Its own text is escaped."""
    return "\n".join(
        [
            _format_heading(finding),
            *(click.style(line, bold=True) for line in _wrap_text(finding.consequence, width)),
            "",
            *_format_source(finding, width),
            *_format_facts(finding, width),
        ]
    )


def _format_heading(finding: ReportedFinding) -> str:
    """Return a line that starts with `file:line`, which terminals and editors can open."""
    location = escape_control_characters(finding.file).replace("\n", "\\n")
    tags = [finding.id]
    if finding.status != "established":
        tags.append(finding.status)
    if finding.baseline:
        tags.append(LABEL_BY_BASELINE[finding.baseline])
    if finding.reviewers:
        tags.append(f"from {' and '.join(finding.reviewers)}")
    return " ".join(
        [
            click.style(f"{location}:{finding.line_start}:", bold=True),
            click.style(finding.severity, fg=COLOR_BY_SEVERITY[finding.severity], bold=True),
            click.style(format_one_line(f"[{', '.join(tags)}]"), dim=True),
        ]
    )


def _format_source(finding: ReportedFinding, width: int) -> Iterator[str]:
    """Yield the quoted lines with their numbers. Deleted lines have a minus sign instead."""
    if not finding.quote.strip():
        return
    lines = textwrap.dedent(finding.quote.expandtabs(4)).rstrip().split("\n")
    shown_lines = lines[:MAX_SOURCE_LINE_COUNT]
    gutter_width = len(str(finding.line_start + len(shown_lines) - 1))
    max_length = width - len(f"{INDENT * 2} | ") - gutter_width
    for line_number, line in enumerate(map(escape_control_characters, shown_lines)):
        label = "-" if finding.removed_from else finding.line_start + line_number
        gutter = click.style(f"{label:>{gutter_width}} |", dim=True)
        text = line if len(line) <= max_length else f"{line[: max_length - 1]}…"
        yield f"{INDENT * 2}{gutter} {text}".rstrip()
    if omitted_count := len(lines) - len(shown_lines):
        omitted = format_count(omitted_count, "more line")
        yield click.style(f"{INDENT * 2}{'':{gutter_width}} … {omitted}", dim=True)
    yield ""


def _format_facts(finding: ReportedFinding, width: int) -> Iterator[str]:
    is_misquoted = finding.quote_check == "not-found"
    facts = {
        "Caution": is_misquoted and "the reviewer's quote is not in the file",
        "Deleted": finding.removed_from and finding.removed_from.describe_removal(),
        "Failure": finding.failure,
        "Evidence": _describe_evidence(finding),
        "Command": finding.evidence_command,
        "Fix": finding.direction,
    }
    for label, text in facts.items():
        if text and (lines := _wrap_text(text, width, INDENT + " " * LABEL_WIDTH)):
            styled_label = click.style(f"{f'{label}:':{LABEL_WIDTH}}", dim=True)
            yield f"{INDENT}{styled_label}{lines[0].lstrip()}"
            yield from lines[1:]


def _describe_evidence(finding: ReportedFinding) -> str:
    if not finding.verdict:
        return "None: no verifier has judged it."
    verdict = finding.verdict.replace("_", " ").capitalize()
    caveat = " (self-reported)" if finding.evidence == "self-reported" else ""
    note = f"({finding.reason})" if finding.reason else ""
    return f"{verdict}{caveat}. {finding.rationale} {note}"


def _wrap_text(text: str, width: int, indent: str = INDENT) -> list[str]:
    return textwrap.wrap(
        format_one_line(text, MAX_TEXT_LENGTH),
        width,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
