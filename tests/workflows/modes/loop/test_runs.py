"""Whole runs, with real processes, git and SQLite."""

import shutil
from pathlib import Path

import pytest
import sortedcontainers

from tests.workflows.modes.loop.common import (
    CHECK_OPTION,
    LOOP_COMMAND,
    ONLY_LOOP_COMMAND,
    USER_FACING_SCRIPT,
    get_stage_statuses,
    prepare_project,
    read_branch_file,
)

pytestmark = pytest.mark.slow

# In sortedcontainers 2.4.0, a value that cannot be ordered is rejected, but `len` still counts it.
FAILING_TEST = """\
import unittest
from sortedcontainers import SortedSet

class Add(unittest.TestCase):
    def test_add_keeps_length_when_value_is_rejected(self):
        numbers = SortedSet([1])
        self.assertRaises(TypeError, numbers.add, "a")
        self.assertEqual(len(numbers), 1)
"""


def test_loop_fixes_real_bug_in_second_round_and_reports_every_stage(project):
    package_path = Path(sortedcontainers.__file__).parent
    ignore_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(package_path, project.root / "sortedcontainers", ignore=ignore_caches)
    script = """
        PATH = "sortedcontainers/sortedset.py"
        SET_ADD, LIST_ADD = "_set.add(value)", "self._list.add(value)"
        def build(task):
            lines = read_text(PATH).split("\\n")
            index = [line.strip() for line in lines].index(SET_ADD)
            if task["round"] == 1:
                lines.insert(index, " " * 12 + "hash(value)")
            else:
                lines[index - 1 : index + 2] = [" " * 12 + LIST_ADD, " " * 12 + SET_ADD]
            write_text(PATH, "\\n".join(lines))
            return {"summary": "Reject the value first."}
    """
    prepare_project(project, script, {"test_add.py": FAILING_TEST})
    project.run_relook(
        *LOOP_COMMAND, "--autonomous", "--check", "python -m unittest test_add", expect=0
    )

    report = project.get_report()
    assert [round_["failures"] for round_ in report["rounds"]] == [["eval check-1"], []]
    assert "2 != 1" in project.list_calls("build")[1]["prompt"]
    assert list(get_stage_statuses(report).values()) == [
        *["passed"] * 8,
        *["not-applicable"] * 3,
        *["passed"] * 2,
    ]
    assert all(stage["evidence"] for stage in report["stages"])
    assert [call["role"] for call in project.list_calls()] == ["intake", *["build", "review"] * 2]
    assert {call["role"] for call in project.list_calls() if call["name"] == "alpha"} == {"review"}


def test_loop_calls_only_builder_and_reviewer_with_only_loop_option(project):
    prepare_project(project)
    checkout_before = project.snapshot_checkout()
    report = project.run_relook(*ONLY_LOOP_COMMAND, *CHECK_OPTION, "--json", expect=0).json
    assert [call["role"] for call in project.list_calls()] == ["build", "review"]
    assert list(get_stage_statuses(report).values()).count("not-applicable") == 6
    assert project.snapshot_checkout() == checkout_before
    project.run_relook("apply", expect=0)
    assert "a + b" in (project.root / "add.py").read_text()


def test_loop_verifies_and_reviews_every_edit_when_one_provider_has_both_roles(project):
    script = """
        def build(task):
            if task["round"] == 1:
                write_text("more.py", "x = a / b\\n\\n\\ny = a or b\\n")
                return fix_operator()
            if task["bugs"]:
                write_text("usage.txt", "Call add().\\n")
            return repair_bugs(task)
        def newcomer(task):
            bug = {"name": "No usage", "steps": "Look", "expected": "Some", "actual": "None"}
            return {"path": "Looked", "bugs": [] if os.path.exists("usage.txt") else [bug]}
    """
    prepare_project(project, USER_FACING_SCRIPT + script)
    project.run_relook(*LOOP_COMMAND, "--builder", "alpha", "--autonomous", expect=0)

    assert [call["role"] for call in project.list_calls()] == [
        *("intake", "evals", "run"),
        *("build", "run", "review") * 2,
        *("learn", "run", "review", "newcomer"),
        *("build", "run", "review", "newcomer"),
    ]
    report = project.get_report()
    assert set(get_stage_statuses(report).values()) == {"passed"}
    assert [(bug["id"], bug["status"]) for bug in report["bugs"]] == [("B1", "fixed")]
    assert project.list_calls("build")[1]["task"]["defect_classes"] == {
        "wrong operator": ["F1", "F2"]
    }
    assert [call["task"]["files"] for call in project.list_calls("review")] == [
        ["add.py", "evals/sum.sh", "more.py"],
        ["more.py"],
        ["AGENTS.md"],
        ["usage.txt"],
    ]
    assert report["evals"][0]["basis"] == "self-reported"
    assert read_branch_file(project, "AGENTS.md") == "## Learned rules\n\n- Test each operator."
