"""Renders the Markdown of the inline comments."""

from collections.abc import Iterator

from relook.engine.values import replace_fields
from relook.workflows.findings.verdicts import VerdictStatus
from relook.workflows.reporting.comments.markers import FindingMarker, format_marker
from relook.workflows.reporting.comments.markup import (
    escape_comment_text,
    format_code_block,
    format_suggestion_block,
)
from relook.workflows.reporting.comments.posted_report import PostedFinding
from relook.workflows.reporting.comments.posting_data import Suggestion
from relook.workflows.reporting.comments.replies import compute_dismissal_key


def render_finding_comment(
    finding: PostedFinding, marker: FindingMarker, suggestion_language: str | None
) -> str:
    """Return the comment on an open `finding`.

    `suggestion_language` is set if the forge can apply its suggestion to the comment's lines.
    """
    paragraphs = [
        format_marker(marker),
        f"**{finding.severity.capitalize()}:** {escape_comment_text(finding.consequence)}",
        "\n".join(
            f"- {label}: {escape_comment_text(text)}" for label, text in _list_facts(finding)
        ),
    ]
    if finding.evidence_command:
        paragraphs += ["Command:", format_code_block(finding.evidence_command, "sh")]
    if finding.suggestion:
        paragraphs += ["Suggested fix:", _render_fix(finding.suggestion, suggestion_language)]
    key = compute_dismissal_key(finding)
    hint = f"<sub>Finding `{key}`. To dismiss it, reply `relook dismiss: REASON`.</sub>"
    return "\n\n".join([*paragraphs, hint])


def render_closed_comment(marker: FindingMarker, status: str) -> str:
    """Return the comment on a finding that is not open. `status` is Markdown that says why."""
    finding = marker.finding
    return "\n\n".join(
        [
            format_marker(replace_fields(marker, is_open=False)),
            status,
            f"{finding.severity.capitalize()}: {escape_comment_text(finding.consequence)}",
            f"- Failure: {escape_comment_text(finding.failure)}",
        ]
    )


def _list_facts(finding: PostedFinding) -> Iterator[tuple[str, str]]:
    yield "Failure", finding.failure
    if finding.verdict != VerdictStatus.REPRODUCED:
        basis = "Confirmed by reading the code."
    elif finding.evidence == "self-reported":
        basis = "Reproduced, by the verifier's own account."
    else:
        basis = "Reproduced."
    yield "Evidence", f"{basis} {finding.rationale}"
    if finding.direction and not finding.suggestion:
        yield "Fix", finding.direction


def _render_fix(suggestion: Suggestion, language: str | None) -> str:
    if language and (block := format_suggestion_block(suggestion.replacement, language)):
        return block
    removed_lines = [f"-{line}" for line in suggestion.original]
    added_lines = [f"+{line}" for line in suggestion.replacement]
    return format_code_block("\n".join(removed_lines + added_lines), "diff")
