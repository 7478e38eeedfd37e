import pytest

from relook.workflows.findings.fingerprints import (
    FINGERPRINT_VERSION,
    compute_fingerprints,
    extend_fingerprint,
)
from relook.workflows.findings.location import locate_quote
from relook.workflows.findings.model import Finding

ADD = "def add(a, b):\n    return a - b\n"
ADD_AND_PLUS = ADD + "def plus(a, b):\n    return a - b\n"


def locate_finding(source, line, **overrides):
    """Return a located finding that quotes `line` (from 1) of `source`."""
    lines = source.split("\n")
    fields = {
        "file": "a.py",
        "line_start": line,
        "line_end": line,
        "quote": lines[line - 1],
        "severity": "major",
        "consequence": "It is wrong",
        "failure": "Any input",
        "defect_class": "wrong-operator",
    }
    return locate_quote(Finding(**fields | overrides), lines)


def compute_fingerprint(source, line, **overrides):
    return compute_fingerprints([locate_finding(source, line, **overrides)])[0]


# Users keep these hashes in baselines and dismissals. The values come from the first release of
# version 1, so a failure here needs a new version and not a new expected value.
@pytest.mark.parametrize(
    ("findings", "expected"),
    [
        pytest.param([locate_finding(ADD, 2)], ["8b335d9dba2bddd6"], id="unique quote"),
        pytest.param(
            [locate_finding(ADD, 2, defect_class="")], ["aa2bc55c52bb5aef"], id="no defect class"
        ),
        pytest.param(
            [locate_finding("é = 1", 1, file="é.py", defect_class="Größe")],
            ["8bba0dd48899bb1c"],
            id="non-ASCII text",
        ),
        pytest.param(
            [locate_finding(ADD_AND_PLUS, 2), locate_finding(ADD_AND_PLUS, 4)],
            ["3eb9286fa580e656", "40e5f4056cc45187"],
            id="repeated quote",
        ),
        pytest.param(
            [locate_finding(ADD * 3, 2), locate_finding(ADD * 3, 4)],
            ["a71426a7361048d5", "00c3e32ff20a0043"],
            id="repeated quote and context",
        ),
        pytest.param(
            [locate_finding(ADD, 2, quote="code that is elsewhere")],
            ["aa2bc55c52bb5aef"],
            id="quote not found",
        ),
        pytest.param(
            [locate_finding(ADD, 2), locate_finding(ADD, 2, failure="Only floats")],
            ["c66faa1e2b8aecee", "c2b902900c3b3457"],
            id="shared base hash",
        ),
        pytest.param(
            [locate_finding(ADD, 2), locate_finding(ADD, 2)],
            ["c66faa1e2b8aecee", "9138de51a57f2bd3"],
            id="shared base hash and wording",
        ),
    ],
)
def test_compute_fingerprints_matches_released_values(findings, expected):
    assert (FINGERPRINT_VERSION, compute_fingerprints(findings)) == (1, expected)


def test_extend_fingerprint_matches_released_value():
    lead, other = locate_finding(ADD_AND_PLUS, 2), locate_finding(ADD_AND_PLUS, 4)
    assert extend_fingerprint("known", lead[0], [lead, other]) == "dc5051d22d3ffa3c"


def test_fingerprint_is_unchanged_by_rewording_and_moved_lines():
    moved = "import os\n" + ADD.replace("    ", "\t") + "x = 1\n"
    reworded = {"consequence": "Sums are off", "failure": "1, 2", "defect_class": "Wrong operator"}
    assert compute_fingerprint(ADD, 2) == compute_fingerprint(moved, 3, **reworded)
    expected = compute_fingerprint(ADD_AND_PLUS, 4)
    assert compute_fingerprint(f"\n\n{ADD_AND_PLUS}", 6, **reworded) == expected


def test_fingerprints_differ_for_different_findings():
    same_line_findings = [
        locate_finding(ADD, 2),
        locate_finding(ADD, 2),
        locate_finding(ADD, 2, failure="Only floats"),
    ]
    fingerprints = [
        compute_fingerprint(ADD, 2),
        compute_fingerprint(ADD, 1),
        compute_fingerprint(ADD, 2, file="b.py"),
        compute_fingerprint(ADD, 2, defect_class="overflow"),
        compute_fingerprint(ADD, 2, defect_class=""),
        compute_fingerprint(ADD, 2, defect_class="", consequence="It overflows"),
        compute_fingerprint(ADD_AND_PLUS, 2),
        compute_fingerprint(ADD_AND_PLUS, 4),
        compute_fingerprint(ADD * 3, 2),
        compute_fingerprint(ADD * 3, 4),
        compute_fingerprint(ADD, 2, quote="code that is elsewhere", consequence="It leaks"),
        *compute_fingerprints(same_line_findings),
    ]
    assert len(set(fingerprints)) == len(fingerprints)


def test_extend_fingerprint_changes_only_when_member_is_about_other_lines():
    lead = locate_finding(ADD_AND_PLUS, 2)
    same_line = locate_finding(ADD_AND_PLUS, 2, defect_class="typo")
    other_line = locate_finding(ADD_AND_PLUS, 4)
    assert extend_fingerprint("known", lead[0], [lead, same_line]) == "known"
    assert extend_fingerprint("known", lead[0], [lead, other_line]) != "known"
