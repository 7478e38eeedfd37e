"""Renders a report as Markdown."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from relook.workflows.core.text import (
    escape_control_characters,
    format_code_span,
    format_one_line,
    split_code_spans,
    wrap_in_code_fence,
)
from relook.workflows.reporting.model import (
    Block,
    Bullets,
    Report,
    ReportedFinding,
    Section,
    Table,
    Verbatim,
    make_bullets,
)

# The characters that could start inline markup, a link or a block. An underscore in a word cannot.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|:(?=//)|(?<=www)\.")
_ORDERED_LIST_MARKER = re.compile(r"^(\d+)([.)](?: |$))")


def format_title(status: Mapping[str, Any]) -> str:
    outcome = status["outcome"] or f"{status['status']}, partial report"
    return f"relook {status['mode']} {status['id']}: {outcome}"


def render_markdown(report: Report, status: Mapping[str, Any]) -> str:
    """Return the outcome and the next steps, then the sections, with the appendices last."""
    preamble = make_bullets(report.list_overview_lines(status["reason"]))
    if steps := [step.format_sentence() for step in report.next_steps]:
        preamble += ["Next steps:", Bullets(items=steps)]
    sections = [section for section in report.sections if not section.is_html_only]
    sections.sort(key=lambda section: section.is_appendix)
    document = render_document(format_title(status), sections, preamble)
    if titles := [item.title for item in report.sections if item.is_html_only and item.blocks]:
        notice = f"The HTML report also has these sections: {'; '.join(titles)}."
        document += f"\n{escape_text(notice)}\n"
    return document


def render_document(title: str, sections: Iterable[Section], preamble: Iterable[Block] = ()) -> str:
    """Return `title`, the blocks of `preamble`, and the non-empty `sections`."""
    paragraphs = [f"# {escape_text(title)}", *map(render_block, preamble)]
    for section in sections:
        if section.blocks:
            paragraphs += [f"## {escape_text(section.title)}", *map(render_block, section.blocks)]
    return "\n\n".join(paragraphs) + "\n"


def escape_text(text: str) -> str:
    """Return `text` as one line with all markup escaped, except for code spans.

    The result must not be put in a table's cell, since its code spans may contain a `|`.
    """
    return _escape_segments(split_code_spans(format_one_line(text)))


def render_block(block: Block) -> str:
    match block:
        case str():
            return escape_text(block)
        case Verbatim():
            return wrap_in_code_fence(escape_control_characters(block.text))
        case Bullets():
            return "\n".join(f"- {escape_text(item)}" for item in block.items)
        case Table():
            return _render_table(block)
        case ReportedFinding():
            return "\n\n".join(_render_finding_paragraphs(block))


def _escape_segments(segments: Sequence[str]) -> str:
    """Join the result of `split_code_spans`, with the markup outside the code spans escaped."""
    line = "".join(
        format_code_span(segment) if index % 2 else _MARKUP.sub(r"\\\g<0>", segment)
        for index, segment in enumerate(segments)
    )
    return _ORDERED_LIST_MARKER.sub(r"\1\\\2", line)


def _escape_cell(text: str) -> str:
    """Also escape each `|` in a code span, since a table's row is split before it is parsed."""
    segments = split_code_spans(format_one_line(text))
    segments[1::2] = [code.replace("|", "\\|") for code in segments[1::2]]
    return _escape_segments(segments)


def _render_table(table: Table) -> str:
    header_row = list(map(_escape_cell, table.head))
    delimiter_row = ["---"] * len(header_row)
    body_rows = [list(map(_escape_cell, row)) for row in table.rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header_row, delimiter_row, *body_rows))


def _render_finding_paragraphs(finding: ReportedFinding) -> Iterator[str]:
    heading = f"{finding.id} ({finding.severity}): {finding.consequence}"
    yield f"### {escape_text(heading)}"
    yield f"{format_code_span(finding.source_location)}, {escape_text(finding.status)}"
    if finding.quote:
        yield wrap_in_code_fence(escape_control_characters(finding.quote))
    yield render_block(Bullets(items=finding.list_facts()))
