"""Renders a report as one self-contained HTML file, from the templates in `page/`."""

import base64
import hashlib
import posixpath
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jinja2
from markupsafe import Markup, escape

from relook.adapters.cluster.placement import read_attempt_host
from relook.engine.heartbeat import read_heartbeat
from relook.engine.run import RunView
from relook.engine.run_directory import RunDirectory
from relook.engine.status import Code
from relook.workflows.core.text import (
    escape_control_characters,
    format_count,
    format_duration,
    split_code_spans,
)
from relook.workflows.findings.model import Severity
from relook.workflows.findings.status import FindingStatus
from relook.workflows.reporting import diagram
from relook.workflows.reporting.activity import read_adopted_attempt_ids
from relook.workflows.reporting.highlight import (
    classify_diff_lines,
    highlight_source,
    select_file_diffs,
)
from relook.workflows.reporting.markdown import format_title
from relook.workflows.reporting.model import Block, Report, ReportedFinding, Section
from relook.workflows.reporting.patches import Patch
from relook.workflows.reporting.template_cache import TemplateBytecodeCache
from relook.workflows.reporting.timeline import Timeline

TEMPLATE_DIRECTORY = Path(__file__).with_name("page")
TOP_FINDING_COUNT = 3  # The open findings that the header links to.


class FileEntry(NamedTuple):
    """A file in the coverage figure."""

    name: str
    status: str  # "read", "unread" or "skipped". Each is also a CSS class.
    reason: str


class InlineResource(NamedTuple):
    """A script or style sheet. The Content Security Policy allows only those with such a hash."""

    source: Markup
    sha256: Markup


def render_html(
    report: Report, status: Mapping[str, Any], run: RunView[Any], patches: Sequence[Patch]
) -> str:
    sections = _arrange_sections(report)
    blocks = (block for section in sections for block in section.blocks)
    findings = [block for block in blocks if isinstance(block, ReportedFinding)]
    open_findings = [finding for finding in report.findings if finding.is_open]
    open_findings.sort(key=lambda finding: (finding.baseline == "known", finding.severity.rank))
    visited_states = run.list_visited_states()
    commit_counts = Counter(commit for finding in findings for commit in finding.commits)
    template = load_templates().get_template("report.html")
    page = template.render(
        title=format_title(status),
        status=status,
        header_class=_select_header_class(status, report.findings),
        report=report,
        open_findings=open_findings,
        top_findings=open_findings[:TOP_FINDING_COUNT],
        next_steps=[step.format_sentence() for step in report.next_steps],
        sections=[(section, _attach_evidence(section)) for section in sections],
        findings=findings,
        filter_options=_count_filter_options(findings),
        patches={patch.commit: patch for patch in patches},
        shared_commits={commit for commit, count in commit_counts.items() if count > 1},
        files_by_directory=_group_files_by_directory(report),
        visited_states=visited_states,
        diagram=diagram.build_diagram(run.graph, visited_states),
        timeline=_load_timeline(run, RunDirectory(Path(status["rundir"]))),
        script=_load_resource("filter.js"),
        style=_load_resource("report.css"),
    )
    return escape_control_characters(page)


@cache
def load_templates() -> jinja2.Environment:
    """Return the Jinja environment of the page's templates, which escapes every value."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
        bytecode_cache=TemplateBytecodeCache(Path(__file__)),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "format_count": format_count,
        "format_duration": format_duration,
        "render_code_spans": _render_code_spans,
    }
    environment.tests |= {"instance_of": _is_instance_of}
    environment.globals |= {
        "classify_diff_lines": classify_diff_lines,
        "highlight_source": highlight_source,
        "layout": diagram,
        "select_file_diffs": select_file_diffs,
    }
    return environment


def _load_resource(file_name: str) -> InlineResource:
    source = (TEMPLATE_DIRECTORY / file_name).read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
    return InlineResource(Markup(source), Markup(digest))


def _load_timeline(run: RunView[Any], run_directory: RunDirectory) -> Timeline:
    adopted_ids = read_adopted_attempt_ids(run_directory.log)
    heartbeat_at = read_heartbeat(run_directory.path)
    attempts = run.list_attempts()
    hosts = {row.id: read_attempt_host(run_directory.path, row.id) for row in attempts}
    return Timeline(attempts, run.list_sessions(), adopted_ids, heartbeat_at, hosts)


def _arrange_sections(report: Report) -> list[Section]:
    """Return the non-empty sections: those with findings first, and the appendices last."""
    sections = [section for section in report.sections if section.blocks]
    blocks = (block for section in sections for block in section.blocks)
    listed_ids = {block.id for block in blocks if isinstance(block, ReportedFinding)}
    # A finding that its mode shows only as a table's row still needs a target for its link.
    if unlisted := [finding for finding in report.findings if finding.id not in listed_ids]:
        sections.append(Section(title="Findings in the code", blocks=[*unlisted]))
    return sorted(
        sections,
        key=lambda item: (item.is_appendix, not isinstance(item.blocks[0], ReportedFinding)),
    )


def _select_header_class(
    status: Mapping[str, Any], findings: Sequence[ReportedFinding]
) -> Literal["success", "warning", "error"]:
    if status["outcome"] and status["code"] != Code.PASSED:
        return "error"
    # No reviewer has read a gate's repair.
    has_caveat = any(item.is_open or item.status == FindingStatus.REPAIRED for item in findings)
    return "success" if status["outcome"] and not has_caveat else "warning"


def _attach_evidence(section: Section) -> list[tuple[Block, list[Block]]]:
    """Pair each finding with the blocks up to the next finding, and any other block with none."""
    groups: list[tuple[Block, list[Block]]] = []
    for block in section.blocks:
        is_after_finding = groups and isinstance(groups[-1][0], ReportedFinding)
        if is_after_finding and not isinstance(block, ReportedFinding):
            _, evidence = groups[-1]
            evidence.append(block)
        else:
            groups.append((block, []))
    return groups


def _count_filter_options(findings: Sequence[ReportedFinding]) -> dict[str, Mapping[Any, int]]:
    """Return the number of `findings` with each value, for each field of the filter form."""
    severity_counts = Counter(finding.severity for finding in findings)
    ordered_severities = [severity for severity in Severity if severity in severity_counts]
    return {
        "file": dict(sorted(Counter(finding.file for finding in findings).items())),
        "severity": {severity: severity_counts[severity] for severity in ordered_severities},
        "status": Counter(finding.status for finding in findings),
        "baseline": Counter(finding.baseline for finding in findings if finding.baseline),
    }


def _group_files_by_directory(report: Report) -> dict[str, list[FileEntry]]:
    coverage_by_path = dict.fromkeys(report.reviewed, ("read", ""))
    coverage_by_path |= {path: ("skipped", reason) for path, reason in report.skipped.items()}
    coverage_by_path |= {path: ("unread", reason) for path, reason in report.unread.items()}
    files_by_directory = defaultdict(list)
    for path in sorted(coverage_by_path, key=posixpath.split):
        directory, name = posixpath.split(path)
        files_by_directory[f"{directory or '.'}/"].append(FileEntry(name, *coverage_by_path[path]))
    return files_by_directory


def _render_code_spans(text: str) -> Markup:
    """Escape `text`, and put each of its backtick spans in a `<code>` element."""
    if "`" not in text:
        return escape(text)
    code_element = Markup("<code>{}</code>")
    segments = split_code_spans(text)  # The code spans are at the odd indexes.
    return Markup().join(
        code_element.format(segment) if index % 2 else segment
        for index, segment in enumerate(segments)
    )


def _is_instance_of(value: object, class_name: str) -> bool:
    return any(base.__name__ == class_name for base in type(value).__mro__)
