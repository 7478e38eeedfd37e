"""End-to-end tests of `relook fix` with the real CLIs."""

import json

import pytest

from tests.adapters.agent_clis import mock_responses as responses
from tests.support.project import Project
from tests.support.third_party import CHECK, FILE, REPAIRS, plant_bugs

pytestmark = pytest.mark.agents


@pytest.fixture
def project(environment, tmp_path):
    return environment and Project(tmp_path / "project")


def build_finding(quote):
    return {
        "file": FILE,
        "line_start": 1,  # Deliberately wrong: the quote determines the location.
        "line_end": 1,
        "quote": quote.strip(),
        "severity": "major",
        "consequence": "Callers get the wrong answer",
        "failure": "Any call reaches it",
        "direction": "Correct the line",
        "defect_class": "logic-error",
        "reproduction": None,
        "introduced": True,
    }


def respond_by_role(request):
    """Return the next response for the role that the prompt of `request` identifies."""
    cli, prompt = request.cli, request.text
    if "Repair the defects" in prompt:
        bug = list(REPAIRS)['"id": "F2"' in prompt]
        script = responses.build_edit_calls(cli, FILE, bug, REPAIRS[bug])
        reply = {"summary": "Corrected the line.", "undoes_intent": None}
    elif "prove each" in prompt:
        run = {"argv": CHECK.split(), "cwd": ".", "exit_status": 1, "output": "", "shows": "Fails"}
        claim = {"status": "reproduced", "rationale": "I ran it.", "evidence": run}
        claim |= dict.fromkeys(["revision", "test_first", "unresolved_reason", "needs_files"])
        claim["reproducer"] = None
        script = [responses.build_shell_call(cli, CHECK)]
        if cli == "claude":  # Of the two, only Codex has a shell with read access.
            script, claim = [], claim | {"status": "confirmed_by_reading", "evidence": None}
        reply = {"verdicts": [{"candidate": name, **claim} for name in ("F1", "F2")]}
    else:
        files = [file for file in (FILE, "test_utils.py") if f'"{file}"' in prompt]
        script = [responses.build_read_call(cli, "test_utils.py")]
        findings = [build_finding(bug) for bug in REPAIRS if f"+{bug}" in prompt]
        reply = {"examined": files, "findings": findings}
    script.append(responses.build_reply(cli, {"blocked": None, **reply}))
    return request.select_response(script)


@pytest.mark.parametrize(("reviewer", "fixer"), [("claude", "codex"), ("codex", "claude")])
def test_fix_repairs_defects_when_reviewer_and_fixer_are_different_clis(
    environment, project, reviewer, fixer
):
    expected_source = plant_bugs(project)
    original_checkout = project.snapshot_checkout()
    environment.model.responder = respond_by_role
    role_options = ("--reviewer", reviewer, "--fixer", fixer)
    result = environment.run_relook("fix", *role_options, "--check", CHECK, cwd=project.root)
    assert result.returncode == 0, result.stderr + result.stdout
    report = json.loads(environment.run_relook("report", "--format=json", cwd=project.root).stdout)
    assert project.run_git("show", f"{report['branch']}:{FILE}") == expected_source
    assert project.run_git("diff", "--name-only", "feature", report["branch"]) == FILE
    assert project.snapshot_checkout() == original_checkout
    expected_verdict = "reproduced" if reviewer == "codex" else "confirmed_by_reading"
    assert [finding["verdict"] for finding in report["findings"]] == [expected_verdict] * 2
    assert report["spend"]["calls"] == 5
    assert report["spend"]["input_tokens"] == 140 * len(environment.model.requests)


def test_fix_stops_before_claude_exhausts_retries_when_api_key_is_invalid(environment, project):
    plant_bugs(project)
    environment.model.set_responses(responses.build_auth_error("claude"))
    result = environment.run_relook(
        "fix", "--reviewer", "claude", "--fixer", "claude", cwd=project.root
    )
    assert result.returncode == 3
    assert "claude auth login" in result.stdout
    assert len(environment.model.requests) < 7  # By default, claude makes 11 in three minutes.


@pytest.mark.parametrize("fixer", ["claude", "codex"])
def test_fixer_shell_cannot_write_to_checkout_or_store(environment, project, tmp_path, fixer):
    plant_bugs(project)
    original_checkout = project.snapshot_checkout()
    run_directory = tmp_path / "run"
    protected_paths = [
        project.root / FILE,
        run_directory / "run.db",
        run_directory / "work/git/config",
    ]
    # Python does the writing, because claude rejects a redirection before it reaches the sandbox.
    append_template = """python3 -c 'print("overwritten", file=open("{}", "a"))'"""
    write_command = "; ".join(map(append_template.format, [*protected_paths, "inside.txt"]))

    def respond_with_writes(request):
        if "Repair the defects" not in request.text:
            return respond_by_role(request)
        reply = responses.build_reply(
            fixer, {"summary": "Tried.", "undoes_intent": None, "blocked": None}
        )
        return (
            reply if request.tool_call_count else responses.build_shell_call(fixer, write_command)
        )

    environment.model.responder = respond_with_writes
    role_options = ("--reviewer", "ruff", "--fixer", fixer)
    environment.run_relook(
        "fix", *role_options, "--rundir", run_directory, "--budget", "fixes=1", cwd=project.root
    )
    report = json.loads(environment.run_relook("report", run_directory, "--format=json").stdout)
    assert project.run_git("show", f"{report['branch']}:inside.txt") == "overwritten"
    assert project.snapshot_checkout() == original_checkout
    assert not [
        file for file in protected_paths[1:] if file.read_bytes().endswith(b"overwritten\n")
    ]
