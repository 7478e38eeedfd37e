"""What must be true of a run after any faults. The workers' journal is the independent record."""

import re
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

from tests.chaos.process_tree import find_descendants
from tests.support.sweep import list_branch_commits

# Repeated work is charged to these, so their totals may differ from the baseline's.
FAULT_DEPENDENT_BUDGETS = frozenset(
    {"calls", "hours", "tokens", "usd", "retries", "dispatch-retries", "launches"}
)


def query_store(run_directory, query):
    with closing(sqlite3.connect(f"file:{run_directory}/run.db?mode=ro", uri=True)) as database:
        database.row_factory = sqlite3.Row
        return database.execute(query).fetchall()


def summarize_run(project):
    """Return the parts of the project's latest run that must equal the baseline's."""
    report = project.get_report()
    run_directory = report["rundir"]
    transitions = query_store(run_directory, "SELECT state FROM transitions")
    jobs = query_store(
        run_directory, "SELECT key, kind, failure FROM jobs WHERE completed_at ORDER BY key"
    )
    return {
        "outcome": report["outcome"],
        "findings": re.sub(r"\b[0-9a-f]{40}\b", "<commit>", repr(report["findings"])),
        "commits": (list_branch_commits(project) or "").replace(report["id"], "<run>"),
        "branches": project.run_git("branch", "--list").replace(report["id"], "<run>"),
        "states": [transition["state"] for transition in transitions],
        "jobs": list(map(tuple, jobs)),
        "spent": {
            name: budget["spent"]
            for name, budget in report["budgets"].items()
            if name not in FAULT_DEPENDENT_BUDGETS
        },
    }


def check_invariants(project, faulted_attempt_ids):
    """Check the project's finished run. Only attempts in `faulted_attempt_ids` may have failed."""
    orphans = find_descendants()
    assert not orphans, f"processes outlived the run: {orphans}"
    (status,) = project.run_relook("list", "--json", expect=0).json
    run_directory = Path(status["rundir"])
    attempts = {row["id"]: row for row in query_store(run_directory, "SELECT * FROM attempts")}
    _check_store(run_directory, attempts)
    _check_calls(project, attempts, faulted_attempt_ids)
    _check_concurrent_workers(project, attempts)
    _check_budgets(project, status["budgets"], attempts)
    assert (run_directory / "report.md").read_text(), "report.md is empty"
    project.run_git("fsck", "--no-dangling", "--no-progress")


def _check_store(run_directory, attempts):
    assert query_store(run_directory, "PRAGMA integrity_check")[0][0] == "ok", "run.db is corrupt"
    assert not query_store(run_directory, "PRAGMA foreign_key_check"), "a foreign key is dangling"
    assert all(attempt["ended_at"] for attempt in attempts.values()), "an attempt has no ended_at"


def _check_calls(project, attempts, faulted_attempt_ids):
    launch_counts = Counter(
        Path(call["env"]["RELOOK_TASK"]).parent.name for call in project.list_calls()
    )
    assert set(launch_counts.values()) == {1}, f"a launch count is not 1: {launch_counts}"
    assert launch_counts.keys() <= attempts.keys(), "a call has no attempt in the store"
    final_attempt_numbers = {
        attempt["job"]: attempt["number"]
        for attempt in attempts.values()
        if not attempt["recovery_action"]
    }
    for attempt in attempts.values():
        final_number = final_attempt_numbers.get(attempt["job"], attempt["number"])
        assert attempt["number"] <= final_number, f"a completed job ran again: {dict(attempt)}"
        if attempt["id"] not in faulted_attempt_ids:
            assert not attempt["failure"], f"an attempt failed without a fault: {dict(attempt)}"


def _check_concurrent_workers(project, attempts):
    entries = {
        entry["attempt_id"]: entry
        for entry in project.read_journal()
        if entry["event"] == "listed-workers"
    }
    for attempt_id, entry in entries.items():
        for other_id in entry["live_attempt_ids"]:
            pair = f"attempts {attempt_id} and {other_id}"
            assert attempts[attempt_id]["job"] != attempts[other_id]["job"], (
                f"{pair} of one job ran concurrently"
            )
            assert entry["cwd"] != entries.get(other_id, {}).get("cwd"), (
                f"{pair} shared a working tree"
            )


def _check_budgets(project, budgets, attempts):
    for name, budget in budgets.items():
        assert budget["limit"] is None or budget["spent"] <= budget["limit"], f"{name}: {budget}"
    calls = [attempt for attempt in attempts.values() if attempt["provider"]]
    assert len(project.list_calls()) <= len(calls) == budgets["calls"]["spent"], (
        "a call was not charged"
    )
    assert all(call["input_tokens"] for call in calls if not call["failure"]), (
        "a successful call has no input_tokens"
    )
    token_count = sum((call["input_tokens"] or 0) + (call["output_tokens"] or 0) for call in calls)
    assert budgets["tokens"]["spent"] == token_count, (
        f"the attempts used {token_count} tokens, but the budget is {budgets['tokens']}"
    )
