"""How a later run uses an earlier one: as a baseline, or for its dismissals or findings."""

import json
from pathlib import Path

import pytest

from relook.engine.errors import InvalidRequestError
from relook.workflows.reporting.baseline import read_baseline
from tests.workflows.modes.fix.common import ADD, FIX, MULTIPLY, get_finding_statuses
from tests.workflows.modes.panel.common import PANEL, write_panel_script
from tests.workflows.reporting.common import render_format, run_panel

pytestmark = pytest.mark.slow

FAIL_ON_MAJOR = (*PANEL, "--fail-on", "major")


@pytest.mark.parametrize(
    "content", [b"", b"[]", b"{}", b"\xff", b'{"findings": [{}]}', b'{"runs": [{"results": [1]}]}']
)
def test_read_baseline_rejects_file_that_is_not_report(tmp_path, content):
    (file := tmp_path / "baseline.json").write_bytes(content)
    with pytest.raises(InvalidRequestError, match="relook report --format json") as error:
        read_baseline(file)
    assert error.value.code == "invalid-baseline"


def test_fail_on_counts_only_new_or_more_severe_undismissed_findings(project):
    run_panel(project, {"add.py": ADD, "worse.py": ADD})
    first_run_id = project.get_status()["id"]
    files = {name: project.directory / name for name in ("json", "sarif")}
    for format_name, file in files.items():
        file.write_text(render_format(project, format_name))
    assert len(read_baseline(files["json"]).open_severities) == 2
    assert read_baseline(files["json"]) == read_baseline(files["sarif"])
    assert (
        "now reported"
        not in project.run_relook(*FAIL_ON_MAJOR, "--baseline", first_run_id, expect=0).stderr
    )
    result = project.run_relook(*FAIL_ON_MAJOR, "--baseline", "", expect=2)
    assert result.error_code == "empty-input"
    assert "--baseline" in result.stderr

    project.commit_files({"add.py": f"import os\n\n{ADD}{MULTIPLY}"})
    write_panel_script(
        project,
        """
        def read(task):
            reply = find_bugs(task)
            for finding in reply["findings"]:
                finding["consequence"] = "Said in other words"
                finding["severity"] = "blocker" if finding["file"] == "worse.py" else "major"
            return reply
        """,
    )
    baseline_command = (*FAIL_ON_MAJOR, "--baseline", files["sarif"])
    assert "2 new, 1 known" in project.run_relook(*baseline_command, expect=1).stdout
    findings = project.get_report()["findings"]
    assert [(finding["id"], finding["file"], finding["baseline"]) for finding in findings] == [
        ("D1", "worse.py", "new"),
        ("D2", "add.py", "known"),
        ("D3", "add.py", "new"),
    ]

    assert "are: D1, D2, D3" in project.run_relook("dismiss", "D4", expect=2).stderr
    project.run_relook("dismiss", "d1", "D3", "--reason", "It is meant", expect=0)
    assert "Dismissed: It is meant" in Path(project.get_status()["rundir"], "report.md").read_text()
    results = json.loads(render_format(project, "sarif"))["runs"][0]["results"]
    assert [result["properties"]["id"] for result in results] == ["D2"]
    assert (project.get_status()["outcome"], project.get_status()["code"]) == ("reported", 0)
    project.run_relook(*baseline_command, expect=0)

    fingerprint = project.run_relook("dismissals", expect=0).stdout.split()[0]
    project.run_relook("dismissals", "--undo", fingerprint, expect=0)
    project.run_relook("dismissals", "--undo", fingerprint, expect=2)
    assert project.run_relook(*baseline_command, "--json", expect=1).json["outcome"] == "failed"
    assert " failed " in project.run_relook("list", expect=0).stdout


def test_dismissal_in_fix_applies_to_later_fix_and_panel_runs(project):
    project.create_change({"add.py": ADD})
    write_panel_script(project, "def fix(task): return {'summary': 'It needs a decision.'}")
    project.run_relook(*FIX, expect=3)
    project.run_relook("dismiss", "F1", expect=0)
    project.commit_files({"add.py": f"import os\n{ADD}"})
    project.run_relook(*FIX, expect=0)
    assert get_finding_statuses(project) == {"F1": "dismissed"}
    assert (len(project.list_calls("verify")), len(project.list_calls("fix"))) == (1, 1)
    write_panel_script(project, "read = find_bugs")  # The wording of the dismissed finding.
    project.run_relook(*FAIL_ON_MAJOR, expect=0)
    assert get_finding_statuses(project) == {"D1": "dismissed"}


def test_fix_from_panel_skips_first_review(project):
    run_panel(project, {"add.py": ADD, "fixed.py": ADD, "ignored.py": ADD})
    command = (*FIX, "--from", project.get_status()["id"])
    panel_call_count = len(project.list_calls())
    assert "D1, D2, D3" in project.run_relook(*command, "--finding", "D9", expect=2).stderr
    project.commit_files({"add.py": f"import os\n{ADD}", "fixed.py": ADD.replace("-", "+")})
    project.write_files({"notes.txt": "Not committed.\n"})
    result = project.run_relook(*command, expect=2)
    assert (result.error_code, "--dirty" in result.stderr) == ("uncommitted-changes", True)

    project.run_relook(
        *command, "--finding", "D1", "--finding", "d2", "--dirty", "--apply", expect=0
    )
    verify, fix, review = project.list_calls()[panel_call_count:]
    assert [finding["file"] for finding in verify["task"]["candidates"]] == ["fixed.py"]
    assert [finding["line_start"] for finding in fix["task"]["findings"]] == [3]
    assert review["task"]["files"] == ["add.py"]
    assert get_finding_statuses(project) == {"F1": "fixed", "F2": "refuted"}
    assert project.run_git("status", "--short") == "M add.py\n?? notes.txt"
    assert (
        "[wrong-mode]"
        in project.run_relook(*FIX, "--from", project.get_status()["id"], expect=2).stderr
    )


def test_baseline_dismissal_applies_without_local_one_until_finding_is_more_severe(project):
    run_panel(project, {"add.py": ADD})
    project.run_relook("dismiss", "D1", "--reason", "Intended", expect=0)
    (baseline := project.directory / "baseline.sarif").write_text(render_format(project, "sarif"))
    fingerprint = project.get_report()["findings"][0]["fingerprint"]
    project.run_relook("dismissals", "--undo", fingerprint, expect=0)
    project.commit_files({"add.py": f"import os\n{ADD}"})
    project.run_relook(*FAIL_ON_MAJOR, "--baseline", baseline, expect=0)
    assert get_finding_statuses(project) == {"D1": "dismissed"}

    project.commit_files({"add.py": f"import sys\n{ADD}"})
    write_panel_script(
        project,
        """
        def read(task):
            reply = find_bugs(task)
            reply["findings"][0]["severity"] = "blocker"
            return reply
        """,
    )
    project.run_relook(*FAIL_ON_MAJOR, "--baseline", baseline, expect=1)
