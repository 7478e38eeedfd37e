import pytest

from relook.workflows.findings.model import Finding, Severity
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.modes.eval.config import Case, Label, LineRange
from relook.workflows.modes.eval.matching import count_matches
from relook.workflows.modes.eval.results import CaseResult
from relook.workflows.modes.eval.scores import list_reviewer_groups

KINDS_BY_LINE = {20: "defect", 23: "defect", 40: "optional", 60: "rejected"}
LABELS = [
    Label(kind=kind, locations=[LineRange(file="a.py", line_start=line, line_end=line)])
    for line, kind in KINDS_BY_LINE.items()
]


def make_result(spans, *, failure=None, severity="major", status="established"):
    fields = {"file": "a.py", "quote": "", "consequence": "Wrong", "failure": "Always"}
    findings = {
        f"F{index}": TrackedFinding(
            id=f"F{index}",
            status=status,
            finding=Finding(line_start=start, line_end=end, severity=severity, **fields),
        )
        for index, (start, end) in enumerate(spans)
    }
    return CaseResult(Case(id="a", base="b", head="h", labels=LABELS), failure, findings)


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        pytest.param([make_result([(18, 18), (26, 26)])], (1, 1, 0, False), id="distance"),
        pytest.param([make_result([(10, 30)])], (0, 1, 0, False), id="too-long"),
        pytest.param([make_result([(20, 23)])], (1, 0, 0, False), id="one-defect-each"),
        pytest.param([make_result([(21, 21), (19, 19)])], (2, 0, 0, False), id="reassigned"),
        pytest.param([make_result([(18, 18), (19, 19)])], (1, 0, 0, False), id="repeated"),
        pytest.param([make_result([(40, 40), (60, 60)])], (0, 1, 1, False), id="kinds"),
        pytest.param([make_result([(1, 1)], severity="nit")], (0, 0, 0, False), id="nit"),
        pytest.param([make_result([(20, 20)], status="refuted")], (0, 0, 0, False), id="refuted"),
        pytest.param(
            [make_result([(20, 20)], status="unverified")], (0, 0, 0, True), id="unverified"
        ),
        pytest.param([make_result([(1, 1), (20, 20)], failure="x")], (0, 1, 0, True), id="failed"),
        pytest.param(
            [make_result([(1, 1), (19, 19)]), make_result([(1, 1), (24, 24)])],
            (2, 1, 0, False),
            id="union",
        ),
        pytest.param([make_result([(21, 22)])] * 2, (1, 0, 0, False), id="union-of-duplicates"),
        pytest.param(
            [make_result([(1, 3)]), make_result([(1, 1), (3, 3)])],
            (0, 2, 0, False),
            id="union-is-no-smaller",
        ),
    ],
)
def test_count_matches_returns_hits_and_false_positives(results, expected):
    assert count_matches(results, Severity.MINOR, is_verified=True) == (2, *expected)


def test_count_matches_counts_no_false_positive_before_judge_has_replied():
    result = make_result([(1, 1)])
    result.case = Case(id="a", base="b", head="h", labels=[Label(description="It subtracts")])
    assert count_matches([result], Severity.MINOR, is_verified=False) == (1, 0, 0, 0, True)
    result.judged_labels["F0"] = ()
    assert count_matches([result], Severity.MINOR, is_verified=False) == (1, 0, 1, 0, False)


def test_list_reviewer_groups_omits_larger_unions_when_there_are_many_reviewers():
    assert [len(list_reviewer_groups("abcde"[:count])) for count in (1, 2, 4, 5)] == [1, 3, 15, 16]
