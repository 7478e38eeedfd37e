"""Findings on the code that a change deleted or renamed."""

import difflib
import json
from types import SimpleNamespace

import pytest

from relook.adapters.git.diff import Change
from relook.workflows.findings.location import FindingLocator
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.reporting.model import Report, ReportedFinding
from relook.workflows.reporting.sarif import render_sarif
from tests.workflows.findings.common import SOURCE_LINES, make_finding

GUARD = "    if not items:\n        return None"
WITHOUT_GUARD = [SOURCE_LINES[0], *SOURCE_LINES[3:]]


def locate_in_change(finding, new_lines, new_path="a.py"):
    """Locate `finding` in a change of `a.py`, which is deleted if `new_lines` is None."""
    trees = {"base": {"a.py": SOURCE_LINES}, "head": {new_path: new_lines}}
    patch = "\n".join(difflib.unified_diff(SOURCE_LINES, new_lines or [], lineterm=""))
    renames = [Change(path=new_path, status="renamed", old_path="a.py")] * (new_path != "a.py")
    content = new_lines and "\n".join(new_lines).encode()
    context = SimpleNamespace(
        config=SimpleNamespace(target=SimpleNamespace(head="head")),
        read_lines=lambda commit, path: trees[commit].get(path),
        get_patches=lambda *_: {new_path: patch},
        workspace=SimpleNamespace(
            read_files=lambda _, paths: [content if path == new_path else None for path in paths],
            list_changes=lambda *_: renames,
        ),
    )
    return FindingLocator(context, "head", "base").locate_all([finding])[0]


@pytest.mark.parametrize(
    ("claimed", "new_lines", "expected_line", "expected_old_lines"),
    [
        ((2, 3, GUARD), WITHOUT_GUARD, 2, (2, 3)),
        ((40, 41, GUARD), WITHOUT_GUARD, 2, (2, 3)),
        ((2, 2, "-    if not items:\n-        return None"), WITHOUT_GUARD, 2, (2, 3)),
        ((3, 3, "return None"), WITHOUT_GUARD, 2, (3, 3)),  # `last` has the same line.
        ((11, 11, "return items[-1]"), SOURCE_LINES[:10], 10, (11, 11)),
        ((2, 3, GUARD), None, 2, (2, 3)),
    ],
)
def test_locator_quotes_deleted_lines(claimed, new_lines, expected_line, expected_old_lines):
    finding, location = locate_in_change(make_finding(*claimed), new_lines)
    start, end = expected_old_lines
    assert (location.removed_from.line_start, location.removed_from.line_end) == (start, end)
    assert finding.quote == "\n".join(SOURCE_LINES[start - 1 : end])
    assert finding.line_start == expected_line
    assert location.quote_check != "not-found"


def test_locator_prefers_new_file_when_line_was_rewritten():
    new_lines = ["import os", *SOURCE_LINES[:4], "    return items[1] + 1", *SOURCE_LINES[5:]]
    finding, location = locate_in_change(make_finding(5, 5, "return items[1]"), new_lines)
    assert (finding.line_start, location.removed_from) == (6, None)


def test_locator_follows_rename_from_old_path():
    finding, location = locate_in_change(make_finding(5, 5, "items[1]"), WITHOUT_GUARD, "b.py")
    assert (finding.source_location, location.removed_from) == ("b.py:3", None)
    finding, location = locate_in_change(make_finding(2, 3, GUARD), WITHOUT_GUARD, "b.py")
    assert (finding.source_location, location.removed_from.file) == ("b.py:2", "a.py")


def test_sarif_does_not_give_deleted_code_as_snippet_of_new_file():
    finding, location = locate_in_change(make_finding(2, 3, GUARD), WITHOUT_GUARD)
    tracked = TrackedFinding(id="F1", finding=finding, location=location)
    assert "a.py:2-3" in tracked.to_task_item()["deleted"]
    report = Report(summary=[], sections=[], findings=[ReportedFinding.from_tracked(tracked)])
    status = dict.fromkeys(("id", "mode", "status", "outcome"), "value")
    (result,) = json.loads(render_sarif(report, status))["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["region"] == {"startLine": 2, "endLine": 2}
    assert result["properties"]["removed_quote"] == GUARD
