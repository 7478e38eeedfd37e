import pytest

from tests.workflows.modes.fix.common import ADD, FIX, MULTIPLY

pytestmark = pytest.mark.slow

CORRECT_ADD = ADD.replace("a - b", "a + b")
CORRECT_TEST = "def test_add():\n    assert add(2, 1) == 3\n"
INCORRECT_TEST = CORRECT_TEST.replace("3", "1")


def get_referral_statuses(project):
    findings = project.get_report()["findings"]
    referrals = (finding for finding in findings if finding["defect_class"] == "doubtful-fix")
    return {finding["file"]: finding["status"] for finding in referrals}


def test_fix_refers_only_test_edits_that_judge_does_not_clear(project):
    tests = dict.fromkeys(["test_corrected.py", "test_weakened.py"], INCORRECT_TEST)
    project.create_change({"add.py": ADD}, tests)
    project.write_script(f"""
        def fix(task):
            write_text("test_corrected.py", {CORRECT_TEST!r})
            write_text("test_weakened.py", "")
            write_text("pytest.ini", "[pytest]")
            return repair_bugs(task) | dict(undoes_intent="Subtract instead")

        def judge_edits(task):
            diffs = task["test_diffs"]
            return dict(judgements=[dict(file=p, weakens="== 3" not in diffs[p]) for p in diffs])
    """)
    project.run_relook(*FIX, expect=3)
    assert get_referral_statuses(project) == {
        "test_corrected.py": "harmless",
        "test_weakened.py": "referred",
        "pytest.ini": "referred",
    }
    (call,) = project.list_calls("judge-edits")
    assert (call["name"], sorted(call["task"]["test_diffs"])) == ("alpha", sorted(tests))
    assert project.get_report()["findings"][0]["undone_intent"] == "Subtract instead"


@pytest.mark.parametrize(
    ("reply", "exit_code", "status"),
    [
        ("dict(judgements=[dict(file='test_add.py', weakens=False)])", 0, "harmless"),
        ("dict(blocked='unknown role')", 3, "referred"),
    ],
)
def test_fix_finishes_unattended_only_when_judge_replies(project, reply, exit_code, status):
    project.create_change({"add.py": ADD}, {"test_add.py": INCORRECT_TEST})
    project.write_script(f"""
        def fix(task): write_text("test_add.py", {CORRECT_TEST!r}); return repair_bugs(task)
        def judge_edits(task): return {reply}
    """)
    project.run_relook(*FIX, expect=exit_code)
    assert get_referral_statuses(project) == {"test_add.py": status}


def test_fix_may_restore_base_test_but_not_delete_added_test(project):
    change = {"add.py": ADD, "test_add.py": INCORRECT_TEST, "test_new.py": CORRECT_TEST}
    project.create_change(
        change | {"multiply.py": MULTIPLY}, {"add.py": CORRECT_ADD, "test_add.py": CORRECT_TEST}
    )
    project.write_script(f"""
        def fix(task):
            if task["findings"][0]["file"] == "add.py":
                write_text("test_add.py", {CORRECT_TEST!r})
            else:
                os.remove("test_new.py")
            return repair_bugs(task)
    """)
    project.run_relook(*FIX, expect=3)
    assert get_referral_statuses(project) == {"test_new.py": "referred"}
    assert project.get_report()["findings"][0]["reverted_paths"] == ["add.py", "test_add.py"]


def test_fix_is_referred_when_it_restores_base_test_and_weakens_added_test_in_same_file(project):
    added_test = "def test_zero():\n    assert add(0, 0) == 0\n"
    weakened_tests = CORRECT_TEST + added_test.replace("add(0, 0) == 0", "True")
    paths = ["test_kept.py", "test_weakened.py"]
    project.create_change(
        {"add.py": ADD} | dict.fromkeys(paths, INCORRECT_TEST + added_test),
        {"add.py": CORRECT_ADD} | dict.fromkeys(paths, CORRECT_TEST),
    )
    project.write_script(f"""
        def fix(task):
            write_text("test_kept.py", {CORRECT_TEST + added_test!r})
            write_text("test_weakened.py", {weakened_tests!r})
            return repair_bugs(task)
    """)
    project.run_relook(*FIX, expect=3)
    assert get_referral_statuses(project) == {"test_weakened.py": "referred"}
