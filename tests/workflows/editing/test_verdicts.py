"""Formatters, flaky checks, failing bases and disabled graders, through the CLI."""

import pytest

from tests.workflows.modes.fix.common import ADD, FIX, SOUND, get_finding_statuses
from tests.workflows.modes.gate.common import GATE
from tests.workflows.modes.loop.common import (
    ONLY_LOOP_COMMAND,
    PROJECT_FILES,
    prepare_project,
    read_branch_file,
)

FORMATTER = "sed 's/ *$//' add.py > add.tmp && mv add.tmp add.py"
UNTIDY_EDIT = "write_text('add.py', 'def add(a, b):  \\n    return a + b\\n')"
UNTIDY_FIX = f"def fix(task): {UNTIDY_EDIT}; return dict(summary='Fixed.')"
TIDY_SOURCE = "def add(a, b):\n    return a + b"


def test_fix_keeps_formatted_edit_and_runs_later_check_once(project):
    project.create_change({"add.py": ADD}).write_script(UNTIDY_FIX)
    log_path = project.directory / "runs"
    checks = ("--check", FORMATTER, "--check", f"echo >> {log_path}")
    project.run_relook(*FIX, "--unconfined", *checks, expect=0)
    assert read_branch_file(project, "add.py") == TIDY_SOURCE
    assert log_path.read_text().count("\n") == 2  # On the target, and on the formatted fix.


@pytest.mark.slow
def test_fix_commits_rewrite_of_target_when_formatter_fails_on_rewrite(project):
    project.create_change({"add.py": "x = 1  \n"})
    project.run_relook(*FIX, "--check", f"! grep ' $' add.py || ! ({FORMATTER})", expect=0)
    assert [check["status"] for check in project.get_report()["checks"]] == ["passed"]
    assert project.get_status()["branch"]


@pytest.mark.slow
def test_fix_discards_rewrite_of_expected_output(project):
    project.create_change({"sound.py": SOUND}, base={"tests/expected.txt": "3\n"})
    project.run_relook(*FIX, "--check", "echo 4 > tests/expected.txt", expect=1)
    assert not project.get_status()["branch"]


@pytest.mark.slow
def test_gate_closes_on_formatted_repair(project):
    project.create_change({"add.py": ADD}).write_script(UNTIDY_FIX)
    project.run_relook(*GATE, "--check", FORMATTER, "--fixer", "beta", expect=0)
    assert read_branch_file(project, "add.py") == TIDY_SOURCE


@pytest.mark.slow
def test_loop_keeps_formatted_build(project):
    prepare_project(project, f"def build(task): {UNTIDY_EDIT}; return dict(summary='Built.')")
    project.run_relook(*ONLY_LOOP_COMMAND, "--check", FORMATTER, "--check", "sh check.sh", expect=0)
    assert read_branch_file(project, "add.py") == TIDY_SOURCE


@pytest.mark.slow
def test_fix_is_parked_when_check_fails_and_passes_on_its_tree(project):
    project.create_change({"add.py": ADD})
    log_path = project.directory / "runs"
    check = f"echo >> {log_path}; test $(wc -l < {log_path}) != 2"
    project.run_relook(*FIX, "--unconfined", "--check", check, expect=3)
    (finding,) = project.get_report()["findings"]
    assert finding["status"] == "parked"
    assert "flaky" in finding["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "statuses"),
    [
        ("grep -qx 1 data.txt || echo FAIL data; seq 2000; echo FAIL old; exit 1", ["parked"]),
        ("false && grep -qx 1 data.txt", ["fixed", "referred"]),
    ],
)
def test_fix_needs_user_when_it_breaks_more_of_failing_check(project, check, statuses):
    project.create_change({"add.py": ADD}, base={"data.txt": "1\n", "all.sh": check})
    project.write_script("def fix(task): write_text('data.txt', '2'); return repair_bugs(task)")
    project.run_relook(*FIX, "--check", "sh all.sh", expect=3)
    assert list(get_finding_statuses(project).values()) == statuses


@pytest.mark.slow
def test_loop_freezes_indirect_script_and_inline_tests(project):
    script = """
        def build(task):
            write_text("ops/gate.sh", "true\\n")
            write_text("lib.rs", read_text("lib.rs").replace("assert!(f());", ""))
            return {"summary": "Every test passes."}
    """
    files = {
        "Makefile": "check:\n\tsh ops/gate.sh\n",
        "ops/gate.sh": PROJECT_FILES["check.sh"],
        "lib.rs": "#[test]\nfn is_true() {\n    assert!(f());\n}\n",
    }
    prepare_project(project, script, PROJECT_FILES | files)
    project.run_relook(
        *ONLY_LOOP_COMMAND, "--check", "make check", "--budget", "rounds=1", expect=1
    )
    assert sorted(project.get_report()["rounds"][0]["left_out"]) == ["lib.rs", "ops/gate.sh"]
