"""How a verifier's evidence decides the status of a finding."""

from tests.workflows.modes.fix.common import ADD, FIX, MULTIPLY, get_finding_statuses

# Claims to have reproduced each finding in add.py, citing a command that it really ran.
CITE_COMMAND_SCRIPT = """
    import subprocess

    def verify(task):
        argv = ["sh", "-c", {command!r}]
        process = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        evidence = dict(argv=argv, exit_status=process.returncode, output=process.stdout)
        reply = confirm_bugs(task)
        for candidate, verdict in zip(task["candidates"], reply["verdicts"]):
            if candidate["file"] == "add.py" and get_call_number() >= {first_call_number}:
                verdict |= dict(status="reproduced", evidence=evidence)
        return reply
"""
MISSING_COMMAND = "./no-such-runner add.py"  # The shell exits with code 127.
FAILING_COMMAND = "python -B -c 'from add import add; assert add(1, 1) == 2'"


def build_script(command, first_call_number=1):
    """Return a script whose verifier cites `command`, starting with call `first_call_number`."""
    return CITE_COMMAND_SCRIPT.format(command=command, first_call_number=first_call_number)


def test_finding_is_parked_without_fix_when_cited_command_exits_127(project):
    project.create_change({"add.py": ADD}).write_script(build_script(MISSING_COMMAND))
    project.run_relook(*FIX, expect=3)
    report = project.get_report()
    (finding,) = report["findings"]
    assert (finding["status"], finding["verdict"]) == ("parked", "unresolved")
    assert "because of its environment" in finding["reason"]
    assert [call["role"] for call in project.list_calls()] == ["review", "verify"]
    assert (report["status"], report["budgets"]["fixes"]["spent"]) == ("waiting", 0)


def test_finding_is_fixed_when_cited_command_shows_defect(project):
    project.create_change({"add.py": ADD}).write_script(build_script(FAILING_COMMAND))
    project.run_relook(*FIX, expect=0)
    (finding,) = project.get_report()["findings"]
    assert (finding["status"], finding["verdict"]) == ("fixed", "reproduced")


def test_parked_finding_is_verified_again_after_another_fix(project):
    project.create_change({"add.py": ADD, "multiply.py": MULTIPLY})
    project.write_script(build_script(MISSING_COMMAND))
    project.run_relook(*FIX, expect=3)
    assert get_finding_statuses(project) == {"F1": "parked", "F2": "fixed"}
    candidate_ids = [
        [candidate["id"] for candidate in call["task"]["candidates"]]
        for call in project.list_calls("verify")
    ]
    assert candidate_ids == [["F1", "F2"], ["F1"]]
    assert project.get_report()["findings"][0]["reason"].count("because of its environment") == 1


def test_parked_reason_gains_note_of_later_verdict(project):
    project.create_change({"add.py": ADD, "multiply.py": MULTIPLY})
    decline_add_fix = """
    def fix(task):
        is_declined = task["findings"][0]["file"] == "add.py"
        return {"summary": "This needs a decision."} if is_declined else repair_bugs(task)
    """
    project.write_script(build_script(MISSING_COMMAND, first_call_number=2) + decline_add_fix)
    project.run_relook(*FIX, expect=3)
    reason = project.get_report()["findings"][0]["reason"]
    assert "This needs a decision." in reason
    assert "because of its environment" in reason
