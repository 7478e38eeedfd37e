"""Two failing runs of a check are compared by their failures."""

import pytest

from relook.workflows.editing.check_failures import FailureSummary, find_new_failures


def compare_outputs(before, after):
    summaries = (FailureSummary.from_output(output, 1) for output in (before, after))
    return find_new_failures(*summaries)


@pytest.mark.parametrize(
    "template",
    [
        "FAIL {}",
        "FAILED t.py::test_{} - assert 1 == 2",
        "ERROR: test_{} (t.Case)",
        "--- FAIL: Test{} (0.00s)",
        "test t::{} ... FAILED",
        "not ok 1 - {}",
        "  ● suite {}",
        "a.py:1:2: F821 Undefined name {}",
        "mismatch in {}",
        "FAILED t.py::test_sum[seed={}]",
    ],
)
def test_find_new_failures_reports_added_or_swapped_failure_only(template):
    old, new = template.format("a1"), template.format("a2")
    assert len(compare_outputs(old, f"{old}\n{new}")) == 1
    assert len(compare_outputs(old, new)) == 1
    assert compare_outputs(f"{old}\n{new}", old) == ()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "E  assert 1 == 3\nFAILED t.py::a - assert 1\n1 failed, 1 passed in 0.10s",
            "E  assert 2 == 3\nFAILED t.py::a - assert 2\n1 failed, 2 passed in 0.25s",
        ),
        ("a.py:1:2: F401 unused", "a.py:7:2: F401 unused"),
        ("not ok 1 - a", "ok 1 - new\nnot ok 2 - a"),
        ("FAIL /run/work/trees/checkout/a.js", "FAIL /run/work/trees/checks/a.js"),
        ("seed  0a1b2c3d", "seed  ffe01234"),
        ("Using --randomly-seed=12", "Using --randomly-seed=345"),
        ("✖ a (1.5ms)", "✖ a (20.25ms)"),
    ],
)
def test_find_new_failures_ignores_durations_positions_and_messages(before, after):
    assert compare_outputs(before, after) == ()


def test_find_new_failures_reports_higher_failure_count():
    assert compare_outputs("1 failed, 9 passed", "2 failed, 8 passed")


@pytest.mark.parametrize(
    "template",
    [
        "FAILED t.py::test_{0}\n!!!! stopping after 1 failures !!!!\n1 failed, {1} passed in 0.1s",
        "test {0} ... FAILED\ntest result: FAILED. {1} passed; 1 failed; 0 ignored\n"
        "error: test failed, to rerun pass `--test {0}`",
    ],
    ids=["pytest", "cargo"],
)
def test_find_new_failures_ignores_only_tests_after_early_stop(template):
    before = template.format("second", 1)
    assert compare_outputs(before, template.format("third", 2)) == ()
    assert compare_outputs(before, template.format("first", 0))
