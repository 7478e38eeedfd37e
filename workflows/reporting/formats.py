"""Renders a report in a named format, and as the files that a run directory stores."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from relook.engine.run import RunView
from relook.workflows.reporting.comments.posting_data import PostingData, build_posting_data
from relook.workflows.reporting.html import render_html
from relook.workflows.reporting.markdown import render_markdown
from relook.workflows.reporting.model import Report
from relook.workflows.reporting.patches import PATCHES_FILE_NAME, load_patches, serialize_patches
from relook.workflows.reporting.sarif import render_sarif

FORMATS = ("md", "json", "html", "sarif")


def render_report(
    format_name: str,
    report: Report,
    status: Mapping[str, Any],
    run: RunView[Any],
    reviewer_roles: Sequence[str] = (),
) -> str:
    """Return `report` in `format_name`, which must be one of `FORMATS`."""
    if format_name == "html":
        return render_html(report, status, run, load_patches(report, status, run))
    if format_name == "json":
        # A change that the author submitted is no suggestion.
        patches = load_patches(report, status, run) if report.head else []
        reviewers = [run.plan.role_assignments[name] for name in reviewer_roles]
        posting = build_posting_data(report, run.plan.target, reviewers, patches)
        return render_json(report, status, posting)
    renderers = {"md": render_markdown, "sarif": render_sarif}
    return renderers[format_name](report, status)


def render_run_files(
    report: Report, status: Mapping[str, Any], run: RunView[Any]
) -> dict[str, str]:
    """Return the text of each report file to write to the run directory, by file name."""
    files = dict(report.files)
    if report.details_file:
        files[report.details_file] = json.dumps(report.details, indent=2, sort_keys=True) + "\n"
    if patches := load_patches(report, status, run):
        files[PATCHES_FILE_NAME] = serialize_patches(patches)
    files["report.html"] = render_html(report, status, run, patches)
    files["report.md"] = render_markdown(report, status)
    return files


def render_json(report: Report, status: Mapping[str, Any], posting: PostingData) -> str:
    """Return one JSON object with the keys of `status`, of `report` and of its `details`."""
    fields = report.model_dump(mode="json", exclude={"sections", "files", "details_file"})
    details = fields.pop("details")
    if "findings" in details:  # A mode's own keys of each finding extend the common ones.
        pairs = zip(fields["findings"], details["findings"], strict=True)
        details["findings"] = [common_keys | mode_keys for common_keys, mode_keys in pairs]
    fields["posting"] = posting.model_dump(mode="json")
    is_partial = status["outcome"] is None
    return json.dumps({**status, "partial": is_partial, **fields, **details}, indent=2) + "\n"
