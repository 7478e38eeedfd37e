"""How findings move from review through verification and fixes to an outcome."""

import re

import pytest

from tests.workflows.modes.fix.common import ADD, FIX, MULTIPLY, SOUND, get_finding_statuses

REPRODUCE_ALL_SCRIPT = """
    def verify(task):
        ids = [candidate["id"] for candidate in task["candidates"]]
        return {"verdicts": [{"candidate": item_id, "status": "reproduced"} for item_id in ids]}
"""
DECLINE_ADD_FIX_SCRIPT = """
    def fix(task):
        if task["findings"][0]["file"] == "add.py" and "go ahead" not in PROMPT:
            return {"summary": "This needs a decision."}
        return repair_bugs(task)
"""


def get_changed_files_by_commit(project):
    commits = project.run_git("rev-list", "--reverse", f"feature..{project.get_status()['branch']}")
    return {
        commit: project.run_git("show", "--format=", "--name-only", commit)
        for commit in commits.split()
    }


def test_fix_commits_once_for_each_real_finding(project):
    project.create_change({"add.py": ADD, "multiply.py": MULTIPLY, "sound.py": SOUND})
    project.write_script("""
        def review(task):
            reply = find_bugs(task)
            reply["findings"] *= 2
            reply["findings"].append(make_finding("sound.py", 2))
            return reply
    """)
    check = "python -c 'import add, multiply; assert add.add(2, 3) + 1 == multiply.multiply(2, 3)'"
    project.run_relook(*FIX, "--check", check, expect=0)
    report = project.get_report()
    assert get_finding_statuses(project) == {"F1": "fixed", "F2": "fixed", "F3": "refuted"}
    assert get_changed_files_by_commit(project) == {
        finding["commits"][0]: finding["file"] for finding in report["findings"][:2]
    }
    check_results = [(result["status"], result["commit"]) for result in report["checks"]]
    assert check_results == [("passed", report["head"])]
    assert len(project.list_calls("verify")) == 1


def test_refuted_finding_stays_refuted_when_reworded_and_moved(project):
    project.create_change({"both.py": ADD + SOUND})
    project.write_script("""
        def review(task):
            reply = find_bugs(task)
            line = read_text("both.py").split("\\n").index("    return a") + 1
            call_number = get_call_number()
            wording = {"consequence": f"Wording {call_number}", "failure": "abcdef"[call_number]}
            reply["findings"].append(make_finding("both.py", line, **wording))
            return reply

        def fix(task):
            reply = repair_bugs(task)
            write_text("both.py", "# A new first line.\\n" + read_text("both.py"))
            return reply
    """)
    project.run_relook(*FIX, expect=0)
    assert get_finding_statuses(project) == {"F1": "fixed", "F2": "refuted"}
    assert (len(project.list_calls("review")), len(project.list_calls("verify"))) == (2, 1)


INEFFECTIVE_FIX_SCRIPT = """
    def fix(task):
        if get_call_number() > {ineffective_fix_count}:
            return repair_bugs(task)
        write_text("add.py", read_text("add.py") + "# Looked at.\\n")
        return {{"summary": "Done."}}
"""


def test_fixed_finding_is_reopened_when_it_recurs(project):
    project.create_change({"add.py": ADD}).write_script(
        INEFFECTIVE_FIX_SCRIPT.format(ineffective_fix_count=1)
    )
    project.run_relook(*FIX, expect=0)
    (finding,) = project.get_report()["findings"]
    assert (finding["status"], finding["commits"]) == (
        "fixed",
        list(get_changed_files_by_commit(project)),
    )
    assert len(finding["commits"]) == 2


def test_fix_does_not_converge_when_rounds_make_no_progress(project):
    project.create_change({"add.py": ADD}).write_script(
        INEFFECTIVE_FIX_SCRIPT.format(ineffective_fix_count=99)
    )
    status = project.run_relook(*FIX, "--json", expect=1).json
    assert (status["outcome"], status["budgets"]["fixes"]["spent"]) == ("not-converged", 2)
    assert status["reason"].startswith("no progress")
    assert get_finding_statuses(project) == {"F1": "open"}


@pytest.mark.parametrize(
    ("script", "reason", "review_count"),
    [
        (
            """
    def review(task):
        last_line = read_text("value.py").count("\\n")
        return {"examined": task["files"], "findings": [make_finding("value.py", last_line)]}

    def fix(task):
        write_text("value.py", read_text("value.py") + f"line{get_call_number()} = True\\n")
        return {"summary": "Added a line."}
            """,
            "the rounds budget is spent",
            6,
        ),
        (
            """
    def review(task):
        return {"examined": task["files"], "findings": [make_finding("value.py", 1)]}

    def fix(task):
        write_text("value.py", f"flag = {'True' not in read_text('value.py')}\\n")
        return {"summary": "Flipped it."}
            """,
            "returns the code to an earlier tree",
            2,
        ),
    ],
    ids=["invents a finding each round", "flips a line"],
)
def test_endless_loop_ends_with_its_reason_across_restart(project, script, reason, review_count):
    project.create_change({"value.py": "flag = True\n"})
    pause_statement = (
        "\n    if ROLE == 'review' and get_call_number() == 2:"
        " send_signal('round two'); wait_for_signal('go')\n"
    )
    project.write_script(REPRODUCE_ALL_SCRIPT + script.rstrip() + pause_statement)
    driver = project.start_relook(*FIX)
    project.wait_for_signal("round two")
    driver.kill()
    project.send_signal("go")
    status = project.run_relook(*FIX, "--json", expect=1).json
    assert (status["outcome"], len(project.list_calls("review"))) == ("not-converged", review_count)
    assert reason in status["reason"]
    assert project.get_report()["findings"][0]["evidence"] == "self-reported"


def test_parked_finding_waits_for_user_while_others_are_fixed(project):
    project.create_change({"add.py": ADD, "multiply.py": MULTIPLY}).write_script(
        DECLINE_ADD_FIX_SCRIPT
    )
    assert "relook dismiss" in project.run_relook(*FIX, expect=3).stdout
    assert project.get_status()["status"] == "waiting"
    assert get_finding_statuses(project) == {"F1": "parked", "F2": "fixed"}
    assert list(get_changed_files_by_commit(project).values()) == ["multiply.py"]
    call_count = len(project.list_calls())
    project.run_relook("resume", expect=3)
    result = project.run_relook("dismiss", "F2", expect=2)
    assert (result.error_code, "F1" in result.stderr) == ("finding-not-eligible", True)
    project.run_relook("dismiss", "f1", "--reason", "It is meant", expect=0)
    assert project.get_report()["findings"][0]["reason"] == "It is meant"
    assert len(project.list_calls()) == call_count
    assert project.run_relook("dismiss", "--all", expect=2).error_code == "finding-not-eligible"


def test_unpark_returns_finding_to_fixer_with_reason(project):
    project.create_change({"add.py": ADD}).write_script(DECLINE_ADD_FIX_SCRIPT)
    run_id = project.run_relook(*FIX, "--json", expect=3).json["id"]
    project.run_relook("unpark", run_id, "F1", "--reason", "go ahead", expect=0)
    assert get_finding_statuses(project) == {"F1": "fixed"}


def test_finding_is_resolved_when_another_fix_removes_it(project):
    project.create_change({"both.py": ADD + MULTIPLY})
    project.write_script("""
        def fix(task):
            write_text("both.py", read_text("both.py").replace("-", "+").replace("/", "*"))
            return {"summary": "Both."}
    """)
    project.run_relook(*FIX, expect=0)
    assert get_finding_statuses(project) == {"F1": "fixed", "F2": "resolved"}


def test_finding_is_parked_when_verdict_is_unresolved(project):
    project.create_change({"add.py": ADD}).write_script(
        REPRODUCE_ALL_SCRIPT.replace("reproduced", "unresolved")
    )
    project.run_relook(*FIX, expect=3)
    assert (get_finding_statuses(project), project.list_calls("fix")) == ({"F1": "parked"}, [])


@pytest.mark.parametrize(
    ("is_corrected", "exit_code", "status"), [(True, 0, "fixed"), (False, 3, "parked")]
)
def test_fix_is_retried_then_reverted_when_it_regresses_check(
    project, is_corrected, exit_code, status
):
    project.create_change({"add.py": ADD}, base={"required.txt": "x\n"})
    project.write_script(f"""
        def fix(task):
            write_text("required.txt", "x\\n" if {is_corrected} and task["broke"] else "")
            return repair_bugs(task)
    """)
    project.run_relook(*FIX, "--check", "grep x required.txt", expect=exit_code)
    assert (get_finding_statuses(project), len(project.list_calls("fix"))) == ({"F1": status}, 2)
    assert project.get_report()["checks"][0]["status"] == "passed"
    if is_corrected:
        assert list(get_changed_files_by_commit(project).values()) == ["add.py"]
    else:
        assert not project.get_status()["branch"]


TEST_SOURCE = "from add import add\n\n\ndef test_add():\n    assert add(1, 1) == 2\n"


@pytest.mark.parametrize(
    ("edit", "is_referred"),
    [
        ("os.remove('test_add.py')", True),
        ("write_text('test_add.py', read_text('test_add.py').replace('== 2', '>= 0'))", True),
        (
            "write_text('test_add.py',"
            " read_text('test_add.py').replace('def', '@mark.skip\\ndef'))",
            True,
        ),
        ("write_text('pytest.ini', '[pytest]\\naddopts = --collect-only')", True),
        ("write_text('check.sh', 'exit 0')", True),
        ("write_text('app/tests.py', '')", True),
        ("write_text('logo.png', chr(0))", True),
        ("write_text('id_rsa', 'left out of commits')", True),
        (
            "write_text('test_add.py', read_text('test_add.py') + '    assert add(2, 1) == 3\\n')",
            False,
        ),
    ],
)
def test_fix_is_referred_when_it_weakens_checks(project, edit, is_referred):
    project.create_change(
        {"add.py": ADD},
        {"test_add.py": TEST_SOURCE, "app/tests.py": TEST_SOURCE, "check.sh": "true\n"},
    )
    project.write_script(f"def fix(task): {edit}; return repair_bugs(task)")
    project.run_relook(*FIX, "--check", "sh check.sh", expect=3 if is_referred else 0)
    assert get_finding_statuses(project) == {
        "F1": "fixed",
        **({"F2": "referred"} if is_referred else {}),
    }


def test_review_covers_whole_change_then_only_affected_files(project):
    files = {
        f"pkg{index % 10}/module{index}.py": f"value{index} = 0\n" * 25 for index in range(198)
    }
    project.create_change(
        files | {"pkg0/add.py": ADD + "\n" * 25, "pkg7/user.py": "import add\n" * 25}
    )
    project.run_relook(*FIX, expect=0)
    *first_round, second_round = (call["task"]["files"] for call in project.list_calls("review"))
    reviewed_files = [path for partition in first_round for path in partition]
    assert len(first_round) > 2
    assert sorted(reviewed_files) == sorted(project.get_report()["reviewed"])
    assert len(reviewed_files) == 200
    assert second_round == ["pkg0/add.py", "pkg7/user.py"]


def test_review_splits_large_diff_without_losing_lines(project):
    project.create_change(
        {
            f"big{number}.txt": "".join(f"{number} {line:099}\n" for line in range(9000))
            for number in (1, 2)
        }
    )
    project.write_script("""
        print("x" * (1 << 20))
        def review(task): return {"examined": task["files"], "findings": []}
    """)
    project.run_relook(*FIX, expect=0)
    prompts = [call["prompt"] for call in project.list_calls()]
    assert max(map(len, prompts)) < 250_000
    assert len(set(re.findall(r"^\d+ +\+[12] \d{99}$", "\n".join(prompts), re.MULTILINE))) == 18000


def test_audit_findings_are_referred_and_never_fixed(project, tmp_path):
    project.create_change({"sound.py": SOUND})
    (intent := tmp_path / "intent.md").write_bytes(b"\xef\xbb\xbfIt must log each call.\r\n")
    project.write_script("""
        def review(task):
            findings = [make_finding("sound.py", 1, failure=task["kind"])] if "kind" in task else []
            return {"examined": task["files"], "findings": findings}
    """)
    project.run_relook(*FIX, "--intent", intent, "--broad", expect=3)
    assert get_finding_statuses(project) == {"F1": "referred", "F2": "referred"}
    requirements = [call["task"].get("requirements") for call in project.list_calls()]
    assert "It must log each call." in requirements
    assert project.run_relook("unpark", "F1", expect=2).error_code == "finding-not-eligible"
    project.run_relook("dismiss", "F1", expect=3)
    project.run_relook("dismiss", "--all", expect=0)
    assert not project.list_calls("fix")


def test_fix_is_incomplete_when_broad_review_fails(project):
    project.create_change({"sound.py": SOUND})
    project.write_script(
        "def review(task): return find_bugs({'files': ['x']} if 'kind' in task else task)"
    )
    assert "broad review" in project.run_relook(*FIX, "--broad", expect=1).stdout
    assert project.get_status()["outcome"] == "incomplete"
