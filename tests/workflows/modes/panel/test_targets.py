"""What a panel reads and compares with: `--ref`, `--baseline last` and an empty scope."""

import pytest

from tests.workflows.modes.panel.common import write_panel_script

pytestmark = pytest.mark.slow

PANEL = ("panel", "--slots", "alpha,beta", "--go", "--fail-on", "major", "--no-coverage")
BUG = "def add(a, b):\n    return a - b\n"


def test_panel_reads_ref_instead_of_working_copy(project):
    write_panel_script(project)
    project.create_change({"new/add.py": BUG}, base={"old.py": BUG})
    project.run_git("switch", "-q", "main")

    for selection in (["new"], ["--changed", "main"]):
        project.run_relook(*PANEL, "--ref", "feature", *selection, expect=1)
        assert project.get_report()["reviewed"] == ["new/add.py"]
    assert project.run_relook(*PANEL, "--ref", "nope", expect=2).error_code == "commit-not-found"


def test_panel_fails_only_on_findings_since_last_panel(project):
    write_panel_script(project)
    project.commit_files({"add.py": BUG})
    command = (*PANEL, "--baseline", "last")
    project.run_relook(*command, expect=1)
    project.run_relook(*command, expect=1)  # A run is not its own baseline.

    project.commit_files({"README.md": "Text\n"})
    project.run_relook(*command, expect=0)
    project.commit_files({"both.py": "def both(a, b):\n    return a or b\n"})
    project.run_relook(*command, expect=1)

    states = {item["file"]: item["baseline"] for item in project.get_report()["findings"]}
    assert states == {"add.py": "known", "both.py": "new"}


def test_panel_passes_without_call_when_scope_is_empty(project):
    project.create_change({"logo.png": b"\x89PNG\0\0"}, base={"main.go": "package main\n"})

    project.run_relook(*PANEL, "--changed", "main", expect=0)
    unsupported = project.run_relook("panel", "main.go", "--slots", "ruff,ruff", "--go", expect=2)

    assert project.list_calls() == []
    assert list(project.get_report()["skipped"]) == ["logo.png"]
    assert unsupported.error_code == "no-supported-files"
