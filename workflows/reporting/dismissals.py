"""Shows in a report the findings that the user dismissed after the run had finished."""

from collections.abc import Mapping

from relook.engine.values import replace_fields
from relook.workflows.findings.status import FindingStatus
from relook.workflows.reporting.model import Block, Report, ReportedFinding


def mark_dismissed(report: Report, reasons_by_id: Mapping[str, str]) -> Report:
    """Return `report` with the status `dismissed` for the findings in `reasons_by_id`."""

    def mark_block(block: Block) -> Block:
        if isinstance(block, ReportedFinding) and (reason := reasons_by_id.get(block.id)):
            return replace_fields(block, status=FindingStatus.DISMISSED, reason=reason)
        return block

    if not reasons_by_id:
        return report
    sections = [
        replace_fields(section, blocks=list(map(mark_block, section.blocks)))
        for section in report.sections
    ]
    findings = list(map(mark_block, report.findings))
    return replace_fields(report, sections=sections, findings=findings)
