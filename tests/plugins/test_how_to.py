"""Installs the package of docs/how-to/write-a-plugin.md as it is printed, and runs its mode."""

import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from relook import plugins
from relook.testing.command_sweep import sweep_command
from relook.testing.crash_sweep import CrashSweepError

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"
PAGE = (DOCS_DIRECTORY / "how-to" / "write-a-plugin.md").read_text()
MODE_SOURCE, TEST_SOURCE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
SCRIPT = re.search(r'SCRIPT = """(.*?)"""', TEST_SOURCE, re.DOTALL)[1]
COMPAT = ("compat", "--reviewer", "alpha")
FILES = frozendict({"cart.py": "def add_item(): ...\n", "tax.py": "def get_rate(): ...\n"})


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    (source / "relook_compat.py").write_text(MODE_SOURCE)
    (source / "pyproject.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    options = ["--quiet", "--no-index", "--no-build-isolation", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    return str(target)


@pytest.fixture
def add_site_directory(project, site_directory):
    """Return the `before` hook of a command. Its subprocesses find the plug-in as well."""
    project.create_change(FILES).write_script(SCRIPT)
    project.env["PYTHONPATH"] = site_directory
    return lambda: sys.path.append(site_directory)


@pytest.fixture
def run_relook(project, add_site_directory):
    return partial(project.run_relook, before=add_site_directory)


def test_documented_mode_has_fewer_than_80_lines():
    assert len(MODE_SOURCE.splitlines()) < 80


def test_reference_lists_each_export():
    text = (DOCS_DIRECTORY / "reference" / "plugins.md").read_text().split("\n## Modes\n")[1]
    text = re.sub(r"\| Member of.*?\n\n", "", text, flags=re.DOTALL)
    first_cells = re.findall(r"^\| (`.*?) \|", text, re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", "".join(first_cells))) == sorted(plugins.__all__)
    assert all(getattr(plugins, name) for name in plugins.__all__)


@pytest.mark.slow
def test_mode_resumes_after_kill_and_takes_answer(project, add_site_directory, run_relook):
    project.write_script(f"wait_for_signal('go')\n{SCRIPT}")
    process = project.start_relook(*COMPAT, "--audience", "admins", before=add_site_directory)
    project.wait_for_calls(2)
    process.kill()
    assert project.get_status()["status"] == "interrupted"
    project.send_signal("go")

    run_relook("resume", expect=3)
    status = project.get_status()
    assert (status["status"], status["budgets"]["calls"]["spent"]) == ("waiting", 2)
    assert status["answer_with"] == f"relook answer {status['id']} --json VALUE"
    assert [call["task"]["inputs"]["audience"] for call in project.list_calls()] == ["admins"] * 2
    (question,) = run_relook("answer", expect=0).json
    assert question["answer_schema"]["enum"] == ["major", "minor"]
    for value in ("major", '"patch"', "null"):
        assert run_relook("answer", "--json", value, expect=2).error_code == "invalid-answer"

    run_relook("answer", "--json", '"major"', "--detach", expect=0)
    run_relook("watch", expect=0)
    report = run_relook("report", "--format", "json", expect=0).json
    assert (report["outcome"], report["reviewed"]) == ("major-release", list(FILES))
    assert [finding["file"] for finding in report["findings"]] == list(FILES)
    assert "tax.py has changed." in run_relook("report", expect=0).stdout
    assert len(run_relook("report", "--format", "sarif").json["runs"][0]["results"]) == 2
    assert run_relook("answer", "--json", '"major"', expect=2).error_code == "question-not-pending"
    assert project.run_relook("report", expect=2).error_code == "unknown-mode"


@pytest.mark.slow
def test_mode_counts_calls_and_reuses_replies_and_dismissals(project, run_relook):
    run_relook(*COMPAT, "--budget", "calls=1", expect=3)
    assert len(project.list_calls()) == 1
    assert list(run_relook("report", "--format", "json").json["unread"]) == ["tax.py"]
    run_relook("resume", "--budget", "calls=2", expect=3)
    run_relook("answer", "--json", '"minor"', expect=1)
    run_relook("dismiss", "F1", "--reason", "Nobody calls it", expect=0)

    project.commit_files({"tax.py": "def get_tax_rate(): ...\n"})
    run_relook(*COMPAT, expect=3)
    assert [call["task"]["inputs"]["path"] for call in project.list_calls()[2:]] == ["tax.py"]
    report = run_relook("report", "--format", "json").json
    assert report["cache"]["reused_files"] == ["cart.py"]
    statuses = {finding["file"]: finding["status"] for finding in report["findings"]}
    assert statuses == {"cart.py": "dismissed", "tax.py": "unverified"}

    run_relook(*COMPAT, "--audience", "admins", expect=3)
    assert len(project.list_calls()) == 5


@pytest.mark.slow
def test_mode_does_not_pass_when_reply_stays_invalid(project, run_relook):
    project.write_script("def find_breaks(task): return {'findings': [], 'changelog_entry': 1}")
    assert run_relook(*COMPAT, "--json", expect=1).json["outcome"] == "incomplete"
    assert len(project.list_calls()) == 6
    assert run_relook("compat", "--reviewer", "ruff", expect=2).error_code == "agent-required"


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_sweep_command_crashes_and_resumes_documented_mode(project, site_directory, monkeypatch):
    project.create_change(FILES)
    monkeypatch.setenv("PYTHONPATH", site_directory)
    arguments = ["compat", "--reviewer", "scripted"]
    assert sweep_command(arguments, project.root, SCRIPT, first_boundary=9, stride=14) >= 2
    with pytest.raises(CrashSweepError) as raised:
        sweep_command(["no-such-mode"], project.root, SCRIPT)
    assert raised.value.code == "sweep-command-failed"
