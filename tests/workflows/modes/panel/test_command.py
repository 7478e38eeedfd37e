"""Complete runs of `relook panel`, with scripted workers in real processes."""

import json
import re
import shutil
from pathlib import Path

import click

from relook.workflows.modes.panel.report import RECALL_NOTICE
from tests.workflows.modes.panel.common import (
    ADD,
    PANEL,
    SOUND,
    create_large_files,
    list_defects,
    write_job,
    write_panel_script,
)

INJECTED_LINES = {
    "core.py": "injected = a - b",
    "parser.py": "injected = a / b",
    "utils.py": "injected = a or b",
}


def test_panel_establishes_injected_defects_in_real_package(project):
    package = project.root / "click"
    shutil.copytree(Path(click.__file__).parent, package, ignore=shutil.ignore_patterns("*.pyc"))
    expected = []
    for name, text in INJECTED_LINES.items():
        lines = (package / name).read_text().split("\n")
        middle = len(lines) // 2  # In core.py, where two spans overlap.
        (package / name).write_text("\n".join([*lines[:middle], text, *lines[middle:]]))
        expected.append((f"click/{name}", middle + 1, "established"))
    project.commit_files({})
    write_panel_script(
        project,
        """
        def read(task):
            first, last = task["lines"] or (1, 1e9)
            findings = [
                make_finding(
                    file, number, line_start=number + 3, line_end=number + 3, failure=task["lens"]
                )
                for file in task["files"]
                for number, line in enumerate(read_text(file).split("\\n"), 1)
                if line.startswith("injected") and first <= number <= last
            ]
            if "click/globals.py" in task["files"] and PROVIDER_NAME == "alpha":
                findings.append(make_finding("click/globals.py", 1))
                findings.append(make_finding("click/globals.py", 5, quote="os.system(evil)"))
            return {"examined": task["files"], "findings": findings}
        """,
    )
    before = project.snapshot_checkout()

    result = project.run_relook(*PANEL, "click", expect=0)

    false_positives = [("click/globals.py", line, "refuted") for line in (1, 5)]
    assert sorted(list_defects(project)) == sorted(expected + false_positives)
    report = project.get_report()
    misquoted = [finding for finding in report["findings"] if finding["quote_check"] == "not-found"]
    assert [finding["line_start"] for finding in misquoted] == [5]
    assert "evil" not in misquoted[0]["quote"]
    assert project.snapshot_checkout() == before
    assert not report["unread"]
    assigned_files = [call["task"]["files"] for call in project.list_calls("read")]
    assert assigned_files.count(["click/core.py"]) >= 4

    run_directory = Path(report["rundir"])
    assert report["drain_file"] in result.stderr.splitlines()[0]
    assert result.stdout.splitlines()[-1] == f"reported: {run_directory / 'report.md'}"
    assert result.stdout.count("Established: D") == 3
    assert "landed area-01-A1" in (run_directory / "dispatch" / "progress.log").read_text()
    for name in ("report.md", "report.html"):
        text = (run_directory / name).read_text()
        assert all(part in text for part in (*INJECTED_LINES.values(), RECALL_NOTICE))
        assert "-A1" not in text.partition("Appendix: provenance")[0].partition('id="timeline"')[0]
    exported = json.loads((run_directory / "findings.json").read_text())
    assert exported["rung"] == "two-runtimes"
    established = [item for item in exported["clusters"] if item["status"] == "established"]
    assert {(item["axis_a"], item["fix"]) for item in established} == {("both", "Swap it.")}


def test_preview_creates_run_directory_and_launches_no_worker(project):
    project.commit_files({"add.py": ADD, **create_large_files(2)})
    write_panel_script(project)
    run_directory = project.directory / "run"

    preview = project.run_relook(
        *PANEL[:-1], "--job", write_job(project), "--rundir", run_directory, expect=0
    )

    assert "area-02: part1.py" in preview.stdout
    assert "5 calls (4 readers, 0 coverage audits, 1 probe)" in preview.stdout
    assert "input tokens" in preview.stdout
    assert not project.list_calls()
    assert project.get_status(run_directory)["status"] == "stopped"

    project.run_relook("panel", "--rundir", run_directory, "--go", expect=0)
    assert {call["task"]["problem"] for call in project.list_calls("read")} == {
        "Find wrong operators."
    }
    assert list_defects(project, run_directory) == [("add.py", 2, "established")]

    call_count = len(project.list_calls())
    project.run_relook("panel", "--rundir", run_directory, "--go", "--fail-on", "major", expect=1)
    project.run_relook("panel", "--rundir", run_directory, "--go", "--fail-on", "blocker", expect=0)
    assert len(project.list_calls()) == call_count


def test_changed_option_narrows_scope_and_fail_on_fails_run(project):
    project.create_change({"new.py": ADD}, base={"old.py": ADD, "gone.py": SOUND})
    project.write_files({"untracked.py": SOUND, "gone.py": None})
    write_panel_script(project)

    project.run_relook(*PANEL, "--changed", "main", "--fail-on", "MAJOR", expect=1)

    report = project.get_report()
    assert (report["outcome"], report["reviewed"]) == ("failed", ["new.py", "untracked.py"])


def test_panel_reviews_other_files_when_one_reader_is_blocked(project):
    project.commit_files(create_large_files(2, ADD))
    write_panel_script(
        project,
        """
        def read(task):
            is_blocked = PROVIDER_NAME == "beta" and task["files"] == ["part0.py"]
            return {"blocked": "No access"} if is_blocked else find_bugs(task)
        """,
    )

    result = project.run_relook(*PANEL, expect=1)

    report = project.get_report()
    reason = report["unread"]["part0.py"]
    assert all(part in reason for part in ("area-01-B1", "blocked: No access"))
    assert f"Unread: part0.py: {reason}" in result.stdout
    assert report["reviewed"] == ["part1.py"]
    assert len(list_defects(project)) == 2


def test_report_keeps_findings_when_cluster_and_write_up_omit_them(project):
    project.commit_files({"add.py": ADD})
    write_panel_script(
        project,
        """
        def cluster(task):
            return {"clusters": [{"members": ["c1"]}]}

        def write_up(task):
            return {"defects": []}
        """,
    )

    project.run_relook(*PANEL, "--budget", "retries=0", expect=0)

    assert list_defects(project) == [("add.py", 2, "established")] * 2


def test_coverage_gaps_are_verified_and_reported_separately_from_defects(project):
    project.commit_files({"same.py": SOUND, "other.py": SOUND, "tests/check.py": "import same\n"})
    write_panel_script(
        project,
        """
        def find_gaps(task):
            assert (task["files"], task["tests"]) == (["same.py"], ["tests/check.py"])
            line = 1 if PROVIDER_NAME == "alpha" else 2
            return {"examined": task["files"], "findings": [make_finding("same.py", line)]}

        def verify_gaps(task):
            verdict = {"status": "gap_confirmed", "test_first": "Pass it None"}
            if task["candidates"][0]["line_start"] == 1:
                verdict = {"status": "gap_refuted", "covered_by": "tests/check.py"}
            return {"verdicts": [{"candidate": "c1", **verdict}]}
        """,
    )

    result = project.run_relook(*PANEL, "--fail-on", "nit", expect=0)

    gaps = [(gap["status"], gap["verified_by"]) for gap in project.get_report()["coverage"]]
    assert gaps == [("gap_refuted", "B"), ("gap_confirmed", "A")]
    assert "Tests to write: 1." in result.stdout


def test_worker_tree_has_support_files_but_not_excluded_files(project):
    project.commit_files(
        {"a.py": SOUND, "private/x.py": ADD, "lib/y.py": ADD, ".gitignore": "generated/\n"}
    )
    project.write_files({"generated/z.py": ADD})
    write_panel_script(
        project,
        """
        def read(task):
            assert sorted(os.listdir()) == [".gitignore", "a.py", "generated", "lib"]
            return find_bugs(task)
        """,
    )
    job = write_job(project, exclude=["private/", "lib/"], support=["lib/", "generated/"])

    project.run_relook(*PANEL, "--job", job, expect=0)

    report = project.get_report()
    assert report["reviewed"] == [".gitignore", "a.py"]
    assert sorted(report["skipped"]) == ["generated/z.py", "lib/y.py", "private/x.py"]


def test_panel_resumes_original_snapshot_when_drained(project):
    project.commit_files(create_large_files(2, ADD))
    write_panel_script(
        project, "def read(task):\n    wait_for_signal('go')\n    return find_bugs(task)"
    )
    process = project.start_relook(*PANEL, "--capacity", "1")
    project.wait_for_calls(2, "read")
    project.run_relook("drain", expect=0)
    project.send_signal("go")

    assert process.wait().exit_code == 0
    partial = project.get_report()
    assert (partial["partial"], list(partial["unread"])) == (True, ["part1.py"])
    assert list_defects(project) == [("part0.py", 2, "unresolved")]

    project.write_files({"part1.py": SOUND})
    rejected = project.run_relook("panel", "--slots", "beta,alpha", "--go", expect=2)
    assert rejected.error_code == "provider-changed"
    assert re.search(r"slot A .*alpha.*beta", rejected.stderr)
    result = project.run_relook(*PANEL, expect=0)
    assert "your files have changed since" in result.stderr
    assert len(list_defects(project)) == 2
    assert len(project.list_calls("read")) == 4


def test_retry_repeats_only_incomplete_units(project):
    project.commit_files(create_large_files(2, ADD))
    write_panel_script(
        project,
        """
        default_read = read

        def read(task):
            is_blocked = PROVIDER_NAME == "beta" and task["files"] == ["part0.py"]
            if is_blocked and not os.path.exists(f"{AGENT_DIRECTORY}/unblocked"):
                return {"blocked": "No access"}
            return default_read(task)
        """,
    )
    assert "--retry" in project.run_relook(*PANEL, expect=1).stdout
    project.run_relook("resume", "--retry", expect=1)
    call_count = len(project.list_calls())
    (project.agent_directory / "unblocked").touch()

    project.run_relook("resume", "--retry", expect=0)

    assert [call["role"] for call in project.list_calls()[call_count:]] == [
        "read",
        "verify",
        "cluster",
        "write-up",
    ]
    assert list_defects(project) == [("part0.py", 2, "established"), ("part1.py", 2, "established")]
    assert project.get_report()["unread"] == {}


def test_stopped_run_resumes_in_another_clone_but_not_in_another_project(project):
    project.commit_files(create_large_files(2, ADD))
    write_panel_script(project)
    original, with_path, without_path = (project.directory / name for name in ("a", "b", "c"))
    project.run_relook(*PANEL, "part0.py", "--rundir", original, "--budget", "calls=2", expect=3)
    for copy in (with_path, without_path):
        shutil.copytree(original, copy, symlinks=True)
    project.run_git("clone", "-q", ".", clone := project.directory / "clone")
    shutil.rmtree(project.root)
    project.root = clone
    command = (*PANEL, "--budget", "calls=20", "--rundir")

    project.write_files({"other.py": SOUND})
    result = project.run_relook(*command, with_path, "part0.py", expect=2)
    assert result.error_code == "project-mismatch"
    (clone / "other.py").unlink()
    project.run_relook(*command, with_path, "part0.py", expect=0)
    project.run_relook(*command, without_path, expect=0)

    for copy in (with_path, without_path):
        assert list_defects(project, copy) == [("part0.py", 2, "established")]
    assert len(project.list_calls("read")) == 3  # One before the move, and the other in each copy.


def test_setup_runs_once_in_each_scratch_tree(project):
    setup = "mkdir .venv && pwd > .venv/created-in"
    project.commit_files({"add.py": ADD, "relook.toml": f'setup = "{setup}"\n'})
    write_panel_script(
        project,
        """
        read = find_runnable_bugs

        def verify(task):
            send_signal(PROVIDER_NAME)
            wait_for_signal("alpha"), wait_for_signal("beta")
            assert read_text(".venv/created-in").strip() == os.getcwd()
            return confirm_bugs(task)
        """,
    )

    project.run_relook(*PANEL, "add.py", "--reproductions", "2", expect=0)

    assert (len(project.list_calls("probe")), len(project.list_calls("verify"))) == (1, 2)
    assert list_defects(project) == [("add.py", 2, "established")]


def test_job_may_exclude_path_that_git_ignores(project):
    project.commit_files({"add.py": ADD, ".gitignore": "build/\n"})
    project.write_files({"build/add.py": ADD})
    project.run_relook(*PANEL[:-1], "--job", write_job(project, exclude=["build/"]), expect=0)


def test_run_keeps_fail_on_when_later_command_omits_it(project):
    project.commit_files({"add.py": ADD})
    write_panel_script(project)
    rundir_option = ("--rundir", project.directory / "run")
    project.run_relook(
        *PANEL, *rundir_option, "--fail-on", "major", "--budget", "calls=0", expect=3
    )

    result = project.run_relook("panel", *rundir_option, "--go", "--budget", "calls=20", expect=1)

    assert "--fail-on major" in result.stdout
    assert project.get_report(rundir_option[1])["outcome"] == "failed"
