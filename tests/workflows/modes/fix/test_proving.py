import json
import sys

import pytest

from tests.workflows.modes.fix.common import ADD, FIX, MULTIPLY, REPRODUCER_SCRIPT

pytestmark = pytest.mark.slow


def get_proofs(project):
    findings = project.get_report()["findings"]
    return {finding["file"]: (finding["status"], finding.get("proof")) for finding in findings}


def list_fixer_tasks(project, path):
    tasks = (call["task"] for call in project.list_calls("fix"))
    return [task for task in tasks if task["findings"][0]["file"] == path]


def test_fix_is_proven_only_when_reproducer_fails_as_claimed_before_it(project):
    invalid_paths = ["crashes.py", "passes.py", "escapes.py", "overwrites.py"]
    project.create_change(dict.fromkeys(["add.py", *invalid_paths], ADD) | {"none.py": MULTIPLY})
    project.write_script(f"""{REPRODUCER_SCRIPT}
    make_valid_reproducer = make_reproducer

    def make_reproducer(path):
        reproducer = make_valid_reproducer(path)
        (file,) = reproducer["files"]
        if path == "crashes.py":
            file["content"] = file["content"].replace("add(2, 1)", "1 / (add(2, 1) - 1)")
        elif path == "passes.py":
            reproducer["command"] = "true"
        elif path == "escapes.py":
            file["path"] = "../escaped.py"
        elif path == "overwrites.py":
            reproducer["files"].append(dict(path="README.md", content=""))
        return reproducer
    """)
    project.run_relook(*FIX, expect=0)
    unproven = dict.fromkeys([*invalid_paths, "none.py"], ("fixed", "reviewed"))
    assert get_proofs(project) == {"add.py": ("fixed", "proven"), **unproven}
    assert len({finding.get("proof_gap") for finding in project.get_report()["findings"]}) == 6

    for report_format in ("md", "html"):
        text = project.run_relook("report", "--format", report_format, expect=0).stdout
        assert "tests.check_add" in text
        assert "tests.check_passes" not in text
    sarif = json.loads(project.run_relook("report", "--format", "sarif", expect=0).stdout)
    proofs = [fix["proof"] for fix in sarif["runs"][0]["properties"]["fixes"]]
    assert sorted(proofs) == ["proven", *["reviewed"] * 5]
    (patch,) = project.directory.glob("home/runs/*/regression-*.patch")
    project.run_git("apply", patch)
    assert (project.root / "tests/check_add.py").read_text().startswith("from add import add\n")


def test_fix_is_rejected_when_it_changes_nothing_relevant(project):
    """Both first fixes are irrelevant. The reviewer and the verifier would accept either."""
    project.create_change({"add.py": ADD, "total.py": ADD})
    project.write_script(f"""{REPRODUCER_SCRIPT}
    def review(task):
        return find_bugs(task) if get_call_number() == 1 else dict(find_bugs(task), findings=[])

    def verify(task):
        if get_call_number() == 1:
            return confirm_with_reproducers(task)
        return dict(verdicts=[dict(candidate=task["candidates"][0]["id"], status="refuted")])

    def fix(task):
        path = task["findings"][0]["file"]
        if task["failed_repair"] and path == "total.py":
            return repair_bugs(task)
        write_text(path, read_text(path) + "checked = True\\n")
        return dict(summary="Fixed.")
    """)
    project.run_relook(*FIX, "--check", "true", expect=3)
    assert get_proofs(project) == {"add.py": ("parked", None), "total.py": ("fixed", "proven")}
    _, second_task = list_fixer_tasks(project, "add.py")
    assert "AssertionError: wrong sum" in second_task["failed_repair"]["output"]
    assert project.run_git("diff", "--name-only", "HEAD", project.get_status()["branch"]) == (
        "total.py"
    )


def test_reproducer_is_not_run_when_no_sandbox_starts(project):
    project.create_change({"add.py": ADD})
    backend = "bubblewrap" if sys.platform == "darwin" else "sandbox-exec"
    project.write_config(f'sandbox.backend = "{backend}"', widens_sandbox=False)
    project.write_script(REPRODUCER_SCRIPT)
    project.run_relook(*FIX, expect=0)
    assert get_proofs(project) == {"add.py": ("fixed", "reviewed")}


def test_fix_is_reopened_when_later_fix_undoes_it(project):
    project.create_change({"add.py": ADD, "multiply.py": MULTIPLY})
    project.write_script(f"""{REPRODUCER_SCRIPT}
    def fix(task):
        if task["findings"][0]["file"] == "multiply.py":
            write_text("add.py", read_text("add.py") + "add = max\\n")
        elif task["failed_repair"]:
            write_text("add.py", read_text("add.py").replace("add = max", ""))
        return repair_bugs(task)
    """)
    project.run_relook(*FIX, "--sequential", expect=0)
    findings = project.get_report()["findings"]
    summaries = [(finding["proof"], len(finding["commits"])) for finding in findings]
    assert summaries == [("proven", 2), ("reviewed", 1)]


def test_fix_from_review_runs_reproducer_after_setup_in_sandbox(project):
    """The reproducer tests what `setup` builds, and appends to a log that the sandbox shares."""
    log = project.directory / "runs.log"
    project.create_change(
        {"add.py": ADD}, {"relook.toml": 'setup = "cp add.py built.py"\nchecks = ["true"]\n'}
    )
    project.write_script(f"""{REPRODUCER_SCRIPT}
    make_source_reproducer = make_reproducer

    def make_reproducer(path):
        reproducer = make_source_reproducer("built.py")
        prefix = "echo >> {log}; (echo > {project.root}/written) 2>/dev/null; "
        return reproducer | dict(command=prefix + reproducer["command"])
    """)
    review = ("review", "--reviewer", "alpha", "--verifier", "beta")
    project.run_relook(*review, expect=1)
    project.commit_files({"notes.md": "Notes.\n"})
    project.run_relook(*review, expect=1)
    assert project.get_report()["cache"]["reused_verdict_count"] == 1
    assert not log.exists()

    project.run_relook(*FIX, "--from", project.get_status()["id"], expect=0)
    assert get_proofs(project) == {"add.py": ("fixed", "proven")}
    assert log.read_text() == "\n" * 2
    assert not (project.root / "written").exists()
