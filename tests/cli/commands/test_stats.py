from pathlib import Path

from tests.workflows.modes.fix.common import ADD, FIX, SOUND
from tests.workflows.modes.panel.common import PANEL, write_panel_script


def get_stats_by_provider(project, *flags):
    return {
        row["provider"]: row for row in project.run_relook("stats", "--json", *flags).json["models"]
    }


def test_stats_sums_calls_costs_and_verdicts_over_runs(project):
    project.create_change({"calc.py": ADD, "same.py": SOUND}).write_script("""
def review(task):
    if get_call_number() == 1:
        return "not JSON"
    report_usage(input_tokens=100, output_tokens=10, cost_usd=0.25)
    reply = find_bugs(task)
    reply["findings"] += [make_finding("same.py", 2)] if reply["findings"] else []
    return reply
""")
    for _ in range(2):
        project.run_relook(*FIX, "--new", expect=0)
    alpha, beta = get_stats_by_provider(project).values()
    assert alpha.pop("seconds") > 0
    assert alpha == {
        "provider": "alpha",
        "model": None,
        "replies": 6,
        "failures": 1,
        "tokens": 440,
        "cost_usd": 1,
        "calls_without_cost": 3,
        "findings_judged": 4,
        "findings_confirmed": 2,
    }
    assert (beta["replies"], beta["findings_judged"]) == (2, 0)
    _, alpha_row, beta_row = project.run_relook("stats", expect=0).stdout.splitlines()
    assert alpha_row.endswith("$1.00+   50% of 4")
    assert beta_row.split()[-2:] == ["unknown", "-"]


def test_stats_credits_panel_finding_to_slot_that_raised_it(project):
    project.commit_files({"calc.py": ADD, "same.py": SOUND})
    write_panel_script(
        project,
        """
def read(task):
    reply = find_bugs(task)
    return reply if PROVIDER_NAME == "alpha" else reply | {"findings": [make_finding("same.py", 2)]}
""",
    )
    project.run_relook(*PANEL, "--no-coverage", expect=0)
    rows = get_stats_by_provider(project)
    assert rows["alpha"]["findings_confirmed"] == rows["alpha"]["findings_judged"] > 0
    assert rows["beta"]["findings_confirmed"] == 0 < rows["beta"]["findings_judged"]


def test_stats_skips_run_when_it_has_never_stopped(project):
    assert "Over 0 runs" in project.run_relook("stats", expect=0).stderr
    project.create_change({"calc.py": SOUND}).write_script(
        "def review(task):\n    wait_for_signal('never')"
    )
    driver = project.start_relook(*FIX)
    project.wait_for_calls(1)
    driver.kill()
    assert "Skipped: 1" in project.run_relook("stats", "--all", expect=0).stderr
    assert project.run_relook("stats", "--json", expect=0).json["runs_left_out"] == 1


def test_list_and_stats_open_no_store_when_run_is_finished(project):
    project.create_change({"calc.py": ADD}).run_relook(*FIX, "--budget", "calls=1", expect=3)
    project.write_script(
        "def verify(task):\n    wait_for_signal('go')\n    return confirm_bugs(task)"
    )
    driver = project.start_relook("resume", "--budget", "calls=9")
    project.wait_for_calls(2)
    assert " running " in project.run_relook("list", expect=0).stdout
    project.send_signal("go")
    assert driver.wait().exit_code == 0
    Path(project.get_status()["rundir"], "run.db").write_text("Not a store.")
    assert " clean " in project.run_relook("list", expect=0).stdout
    assert get_stats_by_provider(project)["beta"]["replies"] == 1
