"""Derives suggestions from the patches of a fix run."""

import pytest

from relook.adapters.git.target import Target
from relook.workflows.reporting.comments.posting_data import build_posting_data
from relook.workflows.reporting.model import Report, ReportedFinding
from relook.workflows.reporting.patches import Patch

HEADER = 'diff --git x y\n--- "a/caf\\303\\251.py"\n+++ "b/caf\\303\\251.py"\n'
REPLACEMENT = "@@ -4,3 +4,3 @@\n a\n--- b\r\n+++ c\r\n d\n"


@pytest.mark.parametrize(
    ("hunks", "expected"),
    [
        (REPLACEMENT, (5, ["-- b"], ["++ c"])),
        ("@@ -4,2 +4,3 @@\n a\n+b\n c\n", (4, ["a"], ["a", "b"])),
        ("@@ -1 +1,2 @@\n+a\n b\n", (1, ["b"], ["a", "b"])),
        ("@@ -4,2 +4 @@\n a\n-b\n\\ No newline at end of file\n", (5, ["b"], [])),
        (REPLACEMENT + "@@ -40 +40 @@\n-a\n+b\n", None),
        (REPLACEMENT + "diff --git a/run.sh b/run.sh\nold mode 100644\nnew mode 100755\n", None),
        ("@@ -1 +1,21 @@\n-a\n" + "+b\n" * 21, None),
    ],
)
def test_build_posting_data_suggests_only_whole_small_patch(hunks, expected):
    finding = ReportedFinding(
        id="F1",
        status="fixed",
        commits=("abc",),
        file="café.py",
        line_start=5,
        line_end=5,
        quote="b",
        severity="major",
        consequence="It fails",
        failure="Always",
    )
    report = Report(summary=[], sections=[], findings=[finding])

    target = Target.model_construct(kind="commits", base="1" * 40, head="0" * 40)

    data = build_posting_data(report, target, [], [Patch("abc", "Fix", HEADER + hunks, False)])

    fix = data.suggestions.get("F1")
    assert (fix and (fix.line_start, fix.original, fix.replacement)) == expected
