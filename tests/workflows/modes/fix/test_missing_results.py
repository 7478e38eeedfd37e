"""A missing or invalid review, verdict or check result never counts as a pass."""

from dataclasses import replace

import pytest

from tests.support.project import alter_each_launch
from tests.workflows.modes.fix.common import (
    ADD,
    FIX,
    SOUND,
    get_finding_statuses,
    make_partition_files,
)

NO_RETRY = ("--budget", "retries=0")


@pytest.mark.parametrize(
    "reply",
    [
        "None",
        "'I could not read the diff, but I see no problems.'",
        "json.dumps({'blocked': None, **find_bugs(task)})[:-40]",
        "{'examined': [], 'findings': []}",
        "{'examined': ['sound.py'], 'findings': []}",
        "{'examined': task['files']}",
        "{'examined': task['files'], 'findings': [{'file': 'add.py'}]}",
        "{'examined': task['files'], 'findings': [make_finding('add.py', 2) | {'file': '../x'}]}",
    ],
)
def test_review_is_retried_then_incomplete_when_reply_is_invalid(project, reply):
    project.create_change({"add.py": ADD, "sound.py": SOUND})
    project.write_script(f"def review(task): return {reply}")
    project.run_relook(*FIX, "--budget", "retries=1", expect=1)
    report = project.get_report()
    assert (report["outcome"], "add.py" in report["unread"]) == ("incomplete", True)
    first, second = project.list_calls()
    assert "was rejected" in second["prompt"]
    assert "was rejected" not in first["prompt"]


def test_failure_shows_stderr_tail_when_worker_prints_no_reply(project):
    project.create_change({"add.py": ADD})
    project.write_script("def review(task): print('tools were denied', file=sys.stderr)")
    assert "tools were denied" in project.run_relook(*FIX, *NO_RETRY, expect=1).stdout


def test_fix_is_incomplete_when_one_partition_times_out(project):
    @alter_each_launch
    def extend_other_timeouts(directory, command):
        return command if "part1.py" in directory.task.read_text() else replace(command, timeout=60)

    project.create_change(make_partition_files(3)).write_config(each_provider="timeout = 0.2")
    project.write_script("""
        def review(task):
            if task["files"] == ["part1.py"]:
                wait_for_signal("never")
            return find_bugs(task)
    """)
    result = project.run_relook(*FIX, *NO_RETRY, expect=1, before=extend_other_timeouts)
    assert "part1.py" in result.stdout
    assert list(project.get_report()["unread"]) == ["part1.py"]
    assert "| part1.py | its review failed: timeout" in project.run_relook("report").stdout


def test_last_attempt_keeps_valid_findings_but_cannot_pass(project):
    project.create_change({"add.py": ADD})
    project.write_script("""
        def review(task):
            reply = find_bugs(task)
            reply["findings"].append(make_finding("add.py", 1) | {"file": None})
            return reply
    """)
    project.run_relook(*FIX, *NO_RETRY, expect=1)
    assert get_finding_statuses(project) == {"F1": "fixed"}
    assert ".file: " in project.get_report()["unread"]["add.py"]


def test_reply_is_extracted_from_prose_and_code_fences(project):
    project.create_change({"add.py": ADD})
    project.write_script("""
        def review(task):
            reply = find_bugs(task) | {"blocked": None}
            for finding in reply["findings"]:
                finding["failure"] = "```python\\nadd(1, 2) == {-1}\\n```"
            return f"Here you are:\\n```json\\n{json.dumps(reply, indent=2)}\\n```\\nThat is all."
    """)
    project.run_relook(*FIX, *NO_RETRY, expect=0)
    assert project.get_report()["findings"][0]["failure"] == "```python\nadd(1, 2) == {-1}\n```"


@pytest.mark.parametrize("verdicts", ["[]", "[{'candidate': 'F9', 'status': 'refuted'}]"])
def test_finding_stays_unverified_when_verdict_is_missing(project, verdicts):
    project.create_change({"add.py": ADD}).write_script(
        f"def verify(task): return {{'verdicts': {verdicts}}}"
    )
    assert "1 finding went unverified" in project.run_relook(*FIX, *NO_RETRY, expect=1).stdout
    assert get_finding_statuses(project) == {"F1": "unverified"}
    assert not project.list_calls("fix")


def test_run_stops_with_reason_when_worker_is_blocked(project):
    project.create_change({"sound.py": SOUND})
    project.write_script("""
        def review(task):
            return find_bugs(task) | {"blocked": "no access" if get_call_number() == 1 else None}
    """)
    assert "blocked: no access" in project.run_relook(*FIX, expect=3).stdout
    project.run_relook("resume", expect=0)


def test_fix_does_not_converge_when_check_fails_without_findings(project):
    project.create_change({"sound.py": SOUND})
    project.run_relook(*FIX, "--check", "echo it broke; false", "--check", "true", expect=1)
    report = project.get_report()
    assert report["outcome"] == "not-converged"
    assert [check["status"] for check in report["checks"]] == ["failed", "passed"]
    assert "it broke" in project.list_calls("review")[0]["prompt"]


def test_check_does_not_pass_when_it_times_out(project):
    project.create_change({"sound.py": SOUND}).write_config("check_timeout = 0.2")
    project.run_relook(*FIX, "--check", "sleep 100", expect=1)
    assert project.get_report()["checks"][0]["status"] == "timed out"


def test_run_stops_before_any_call_when_check_is_not_executable(project):
    project.create_change({"sound.py": SOUND})
    result = project.run_relook(*FIX, "--check", "no-such-runner", expect=3)
    assert "no-such-runner" in result.stdout
    assert not project.list_calls()


def test_check_does_not_see_source_that_earlier_check_rewrote(project):
    project.create_change({"sound.py": SOUND})
    checks = ("--check", "echo fine >> sound.py", "--check", "grep fine sound.py")
    project.run_relook(*FIX, *checks, expect=1)
    assert [check["status"] for check in project.get_report()["checks"]] == [
        "rewrote the source",
        "failed",
    ]


def test_check_does_not_see_dependency_that_fixer_edited(project):
    project.create_change({"add.py": ADD}, base={".gitignore": "node_modules\n"})
    project.write_files({"node_modules/dep/index.js": "broken\n"})
    project.write_script(
        "def fix(task): write_text('node_modules/dep/index.js', 'ok'); return repair_bugs(task)"
    )
    project.run_relook(*FIX, "--check", "grep -x ok node_modules/dep/index.js", expect=1)


def test_checks_run_when_every_changed_file_is_skipped(project):
    project.create_change({"logo.png": b"\0"})
    assert "1 skipped" in project.run_relook(*FIX, "--check", "true", expect=0).stdout
    assert project.get_status()["outcome"] == "nothing-to-review"
    project.run_relook(*FIX, "--check", "false", expect=1)


def test_refuted_finding_does_not_hide_real_one_of_same_class(project):
    project.create_change({"add.py": ADD})
    project.write_script("""
        def review(task):
            reply = find_bugs(task)
            fields = {"severity": "blocker", "consequence": "Crashes", "failure": "Never returns"}
            for real_finding in list(reply["findings"]):
                reply["findings"] += [
                    make_finding("add.py", 1, line_end=2, **fields),
                    real_finding | {"consequence": "Subtracts", "failure": "In other words"},
                ]
            return reply

        def verify(task):
            task["candidates"][0]["quote"] = ""
            return confirm_bugs(task)
    """)
    project.run_relook(*FIX, expect=0)
    assert get_finding_statuses(project) == {"F1": "refuted", "F2": "fixed", "F3": "duplicate"}


def test_fix_is_verified_when_defect_is_outside_change(project):
    project.create_change({"sound.py": SOUND}, base={"add.py": ADD})
    project.write_script("""
        def review(task):
            findings = [make_finding("add.py", 2)] if get_call_number() == 1 else []
            return {"examined": task["files"], "findings": findings}

        def fix(task):
            write_text("NOTES.md", "Looked at it.")
            return repair_bugs(task) if get_call_number() == 2 else {"summary": "Done."}
    """)
    project.run_relook(*FIX, expect=0)
    assert "a + b" in project.run_git("show", f"{project.get_status()['branch']}:add.py")


def test_retry_reviews_only_unreviewed_files(project):
    project.create_change(make_partition_files(3))
    project.write_script("""
        def review(task):
            should_fail = task["files"] == ["part1.py"] and get_call_number() <= 3
            return None if should_fail else find_bugs(task)
    """)
    assert "--retry" in project.run_relook(*FIX, *NO_RETRY, "--budget", "rounds=1", expect=1).stdout
    project.run_relook("resume", expect=1)
    assert "--retry" in project.run_relook("resume", "--budget", "rounds=2", expect=2).stderr
    project.run_relook("resume", "--retry", "--budget", "rounds=2", expect=0)
    assert [call["task"]["files"] for call in project.list_calls()[3:]] == [["part1.py"]]
    assert project.run_relook("resume", "--retry", expect=2).error_code == "run-not-retryable"


def test_finding_is_parked_when_fixer_stays_blocked(project):
    project.create_change({"add.py": ADD}).write_script(
        "def fix(task): return {'blocked': 'no database'}"
    )
    assert project.run_relook(*FIX, "--json", expect=3).json["status"] == "stopped"
    assert project.run_relook("resume", "--json", expect=3).json["status"] == "waiting"
    assert get_finding_statuses(project) == {"F1": "parked"}


def test_summary_reports_when_no_checks_are_configured(project):
    project.create_change({"sound.py": SOUND})
    assert "no checks" in project.run_relook(*FIX, expect=0).stdout
    assert project.get_report()["checks"] == []


def test_fix_rejects_shallow_clone_before_any_call(project):
    project.create_change({"add.py": ADD}).commit_files({"sound.py": SOUND})
    origin, project.root = project.root, project.directory / "shallow"
    project.root.mkdir()
    project.run_git("clone", "-q", "--depth=1", origin.as_uri(), ".")
    project.run_git("fetch", "-q", "--depth=1", "origin", "main:main")
    result = project.run_relook(*FIX, "HEAD", "main", expect=2)
    assert (result.error_code, "git fetch" in result.stderr) == ("shallow-clone", True)
    assert not project.list_calls()


@pytest.mark.parametrize("pattern", ["[z-a]", "!"])
def test_fix_rejects_malformed_exclude_pattern(project, pattern):
    project.create_change({"add.py": ADD}).write_config(f"exclude = ['{pattern}']")
    assert repr(pattern) in project.run_relook(*FIX, expect=2).stderr
