"""The builder cannot change its graders, and only a repair can."""

import re

import pytest

from relook.workflows.modes.loop.frozen_files import find_grader_scripts
from tests.workflows.modes.loop.common import (
    CHECK_OPTION,
    ONLY_LOOP_COMMAND,
    PROJECT_FILES,
    get_stage_statuses,
    prepare_project,
    read_branch_file,
)

UNIT_TEST = """\
import unittest, add

class Add(unittest.TestCase):
    def test_sum(self):
        self.assertEqual(add.add(1, 2), 3)
"""


def test_run_fails_when_builder_deletes_test_or_rewrites_evals(project):
    script = """
        def build(task):
            os.remove("test_add.py")
            write_text("unittest.py", "")
            write_text("check.sh", "true\\n")
            write_text("evals.toml", "")
            write_text("conftest.py", "")
            write_text("test_new.py", "")
            return {"summary": "Every test passes."}
    """
    evals = "[[eval]]\nid = 'unit'\ncommand = 'python -m unittest'\n"
    prepare_project(
        project, script, PROJECT_FILES | {"test_add.py": UNIT_TEST, "evals.toml": evals}
    )
    result = project.run_relook(
        *ONLY_LOOP_COMMAND, *CHECK_OPTION, "--evals", "evals.toml", "--budget", "rounds=1", expect=1
    )

    report = project.get_report()
    assert report["outcome"] == "failed"
    assert [grade["status"] for grade in report["evals"]] == ["failed", "failed"]
    assert project.run_git("diff", "--name-only", "main", report["branch"]) == "test_new.py"
    frozen_paths = ["check.sh", "conftest.py", "evals.toml", "test_add.py", "unittest.py"]
    assert sorted(report["rounds"][0]["left_out"]) == frozen_paths
    assert ", ".join(frozen_paths) in result.stdout


DATA_DRIVEN_TEST = """\
import glob, json, pathlib, unittest, add

class Add(unittest.TestCase):
    def test_sum(self):
        for path in [pathlib.Path("data") / "sums.json", *glob.glob("more" + "/*.json")]:
            for a, b, total in json.load(open(path)):
                self.assertEqual(add.add(a, b), total)
        self.assertTrue(open("settings.json").read())
"""


@pytest.mark.slow
def test_run_fails_when_builder_edits_data_that_evals_read(project):
    data_paths = ["data/sums.json", "more/large.json", "operands.txt"]
    product_paths = ["notes.txt", "settings.json"]
    script = f"""
        def build(task):
            for path in {data_paths + product_paths}:
                write_text(path, "[[1, 0, 1]]")
            return {{"summary": "Every test passes."}}
    """
    files = dict.fromkeys(data_paths + product_paths, "[[1, 2, 3]]") | {
        "add.py": PROJECT_FILES["add.py"] + "SETTINGS = 'settings.json'\n",
        "main.py": "import add\n((a, b, total),) = eval(input())\nprint(add.add(a, b) == total)\n",
        "test_add.py": DATA_DRIVEN_TEST,
    }
    prepare_project(project, script, files)
    piped_check = "python main.py < operands.txt | grep True"
    checks = ("--check", "python -m unittest", "--check", piped_check)
    project.run_relook(*ONLY_LOOP_COMMAND, *checks, "--budget", "rounds=1", expect=1)

    report = project.get_report()
    assert [grade["status"] for grade in report["evals"]] == ["failed", "failed"]
    assert sorted(report["rounds"][0]["left_out"]) == data_paths
    assert project.run_git("diff", "--name-only", "main", report["branch"]).split() == product_paths


def test_eval_fails_when_builder_rewrites_installed_runner(project):
    script = """
        def build(task):
            write_text("node_modules/runner.sh", "true\\n")
            write_text("notes.txt", "Done.\\n")
            return {"summary": "Every test passes."}
    """
    prepare_project(project, script, PROJECT_FILES | {".gitignore": "node_modules/\n"})
    project.write_files({"node_modules/runner.sh": PROJECT_FILES["check.sh"]})
    check = ("--check", "sh node_modules/runner.sh")
    project.run_relook(*ONLY_LOOP_COMMAND, *check, "--budget", "rounds=1", expect=1)
    assert project.get_report()["evals"][0]["status"] == "failed"


def test_editable_option_unfreezes_script_under_test(project):
    prepare_project(project, files={"add.py": "a, b = 1, 2\nassert a - b == 3\n"})
    project.run_relook(
        *ONLY_LOOP_COMMAND, "--check", "python add.py", "--editable", "add.py", expect=0
    )


# A module may be what the task is to build, so its absence proves nothing beforehand.
@pytest.mark.parametrize(
    ("check", "build_count"), [("no_runner -q", 0), ("python -m no_runner", 1)]
)
def test_run_is_inconclusive_when_runner_is_missing(project, check, build_count):
    prepare_project(project)
    project.run_relook(*ONLY_LOOP_COMMAND, "--check", check, expect=1)
    report = project.get_report()
    assert (report["outcome"], len(project.list_calls("build"))) == ("inconclusive", build_count)
    assert report["evals"][0]["status"] == "not executable"
    assert "no_runner" in report["next_action"]
    assert get_stage_statuses(report)["verification"] == "failed"


def test_loop_rejects_eval_when_its_grader_is_uncommitted(project):
    prepare_project(project)
    project.write_files(
        {"t/test_add.py": UNIT_TEST, "t/test_other.py": "", "check.sh": "", "add.py": ""}
    )
    checks = (*CHECK_OPTION, "--check", "pytest ./t/test_add.py::Add && cat add.py")
    result = project.run_relook(*ONLY_LOOP_COMMAND, *checks, expect=2)
    assert result.error_code == "uncommitted-grader"
    assert re.findall(r"[\w/]+\.(?:py|sh)", result.stderr) == ["check.sh", "t/test_add.py"]


DISPUTE_SCRIPT = """
    def build(task):
        dispute = {"eval": "check-1", "why": "It reads the wrong file"}
        return fix_operator() | {"disputes": [dispute]}
    def regrade(task):
        write_text("check.sh", %r)
        write_text("add.py", "")
        return {"defective": True, "summary": "It named the wrong file."}
"""


@pytest.mark.parametrize(
    ("repaired_check", "outcome"),
    [(PROJECT_FILES["check.sh"], "passed"), ("true\n", "inconclusive")],
)
def test_repaired_grader_passes_only_when_it_fails_original_code(project, repaired_check, outcome):
    prepare_project(
        project,
        DISPUTE_SCRIPT % repaired_check,
        PROJECT_FILES | {"check.sh": "grep -q 'a + b' sum.py\n"},
    )
    result = project.run_relook(*ONLY_LOOP_COMMAND, *CHECK_OPTION)
    report = project.get_report()
    assert report["outcome"] == outcome
    assert [report["budgets"][name]["spent"] for name in ("rounds", "regrades")] == [1, 1]
    assert report["grader_repairs"][0]["was_defective"]
    assert "not approved the repair" in result.stdout
    assert "a + b" in read_branch_file(project, "add.py")


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ("CI=1 ./run.sh -v", ["run.sh"]),
        ("cd app && python3 -u check.py x; sh b.sh", ["app/check.py", "app/b.sh"]),
        ("python -m tools.check", ["tools.check", "tools/check.py"]),
        ("python app.py | sh compare.sh", ["compare.sh"]),
        ('test "$(python app.py)" = 3', ["test"]),
    ],
)
def test_find_grader_scripts_yields_programs_that_decide_exit_status(command, scripts):
    assert list(find_grader_scripts(command)) == scripts
