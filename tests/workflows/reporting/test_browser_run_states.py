"""What the report says of runs that were interrupted, stopped or repaired, tested in Chromium."""

import re
import shlex
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect

from relook.engine.heartbeat import read_heartbeat
from tests.support.project import wait_until
from tests.workflows.modes.fix.common import ADD, FIX, SOUND, make_partition_files
from tests.workflows.modes.gate import common as gate
from tests.workflows.reporting.common import open_report, render_format

pytestmark = pytest.mark.slow

REVIEW = ("review", "--reviewer", "alpha", "--verifier", "beta")


def get_advised_arguments(page, project, result):
    """Return the first advised command, after asserting that every output has the same one."""
    open_report(page, project)
    command = page.locator("header li code:not(.location)").first.inner_text()
    assert f"`{command}`" in result.stdout
    assert f"`{command}`" in render_format(project, "md")
    assert project.get_report()["next_steps"][0]["command"] == command
    assert project.run_relook("status").stdout.endswith(f" {command}\n")
    return shlex.split(command)[1:]


def test_timeline_counts_adopted_call_and_only_time_without_driver_as_pause(project, page):
    project.create_change({"add.py": SOUND})
    project.write_script("def review(task):\n    wait_for_signal('go')\n    return find_bugs(task)")
    driver = project.start_relook(*REVIEW)
    project.wait_for_calls(1)
    called_at, run_path = time.time(), Path(project.get_status()["rundir"])
    wait_until(lambda: (read_heartbeat(run_path) or 0) > called_at + 4)
    driver.kill()
    last_alive_at = read_heartbeat(run_path)
    resumed = project.start_relook("resume")
    wait_until(lambda: '"adopted"' in project.run_relook("logs", "--json").stdout)
    adopted_at = time.time()
    project.send_signal("go")
    assert resumed.wait().exit_code == 0

    open_report(page, project)
    active_time = page.locator(".metrics div", has_text="active time").locator("dd").inner_text()
    timeline_text = page.inner_text("#timeline")
    pause_seconds = int(re.search(r"interrupted for (\d+)s", timeline_text)[1])
    assert int(active_time.removesuffix("s")) >= int(adopted_at - called_at)
    assert pause_seconds <= round(adopted_at - last_alive_at)
    assert "(adopted)" in timeline_text
    expect(page.locator("rect.adopted")).to_have_count(1)


@pytest.mark.parametrize("command", [FIX, REVIEW], ids=["fix", "review"])
def test_findings_have_distinct_ids_when_review_is_unfinished(project, page, command):
    project.create_change(make_partition_files(3, ADD))
    result = project.run_relook(*command, "--budget", "calls=2", expect=3)
    finding_ids = ["pending-1", "pending-2"]
    open_report(page, project)
    expect(page.locator(".permalink")).to_have_text(finding_ids)
    assert re.findall(r"^### (\S+)", render_format(project, "md"), re.MULTILINE) == finding_ids
    assert command is FIX or re.findall(r"\[(pending-\d)", result.stdout) == finding_ids


def test_advised_commands_take_run_from_budget_stop_to_applied(project, page):
    project.create_change({"add.py": ADD})
    project.write_script("def review(task): return find_bugs(task) if get_call_number() > 1 else 0")
    budgets = ("--budget", "calls=0", "--budget", "retries=0", "--budget", "rounds=1")
    result = project.run_relook(*FIX, *budgets, expect=3)
    arguments = get_advised_arguments(page, project, result)
    assert "unknown" not in page.inner_text(".metrics")

    advised_commands = []
    while arguments[0] == "resume":
        call_count = len(project.list_calls())
        advised_commands.append(arguments)
        result = project.run_relook(*arguments)
        assert len(project.list_calls()) > call_count
        arguments = get_advised_arguments(page, project, result)
    # The calls run out three times, and the failed review needs a retry.
    assert ["--retry" in command for command in advised_commands] == [False, True, False, False]

    assert arguments[0] == "apply"
    project.run_relook(*arguments, expect=0)
    open_report(page, project)
    assert "relook apply" not in page.inner_text("body")
    assert "relook apply" not in Path(project.get_status()["rundir"], "report.md").read_text()


@pytest.mark.parametrize("repairer", ["fixer", "author"])
def test_closed_gate_leads_with_missing_second_review_and_shows_repair(project, page, repairer):
    project.create_change({"add.py": gate.BROKEN, "sum.py": gate.BROKEN})
    if repairer == "author":
        project.run_relook(*gate.GATE, expect=3)
        project.commit_files({"add.py": gate.SOUND, "sum.py": gate.SOUND})
    result = project.run_relook(*(gate.WITH_FIXER if repairer == "fixer" else gate.GATE), expect=0)

    open_report(page, project)
    expect(page.locator("header")).to_have_class("warning")
    expect(page.locator("header .lead")).to_contain_text("no second review")
    assert result.stdout.splitlines()[1] == page.inner_text("header .lead")
    assert result.stdout.count("(repaired)") == 2
    repaired_findings = page.locator(".finding[data-status=repaired]")
    expect(repaired_findings.locator(".file")).to_contain_text(["add.py", "sum.py"])
    expect(repaired_findings.locator(".added")).to_have_text(["+ return a + b"] * 2)
    for finding in project.get_report()["findings"]:
        assert all(finding[key] for key in ("id", "fingerprint", "commits", "repair_target"))
