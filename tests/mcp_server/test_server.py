"""`relook mcp`, as the SDK's client sees it."""

import asyncio
import sys

import pytest
from mcp import Client, StdioServerParameters

from relook.engine.errors import InvalidRequestError
from relook.mcp_server.permissions import validate_options
from tests.workflows.modes.fix.common import ADD, FIX, get_finding_statuses
from tests.workflows.modes.gate.common import GATE, SOUND

REVIEW = {"mode": "review", "options": {"reviewer": "alpha"}}


def call_tools(project, *calls):
    """Start a server, make each call of a tool name and its arguments, and stop the server."""

    async def run_session():
        arguments = ["-m", "relook", "mcp", "--repository", str(project.root)]
        server = StdioServerParameters(command=sys.executable, args=arguments, env=project.env)
        async with Client(server) as client:
            return [await client.call_tool(*call) for call in calls]

    return asyncio.run(run_session())


def get_error_code(result):
    assert result.is_error
    return result.content[0].text.rpartition("[")[2].removesuffix("]")


@pytest.mark.parametrize(
    "options",
    [
        {"unconfined": True},
        {"config": "config.toml"},
        {"adapter": "adapter.json"},
        {"checks": ["true"]},
        {"no_dod": True},
        {"autonomous": True},
        {"budgets": {"usd": 1000}},
        {"foreground": None},
        {"task": "../outside.md"},
        {"intent": "link.md"},
        {"paths": [".", ".."]},
        {"paths": ["../other/missing.py"], "ref": "HEAD"},
        {"problem": "file:link.md"},
        {"ref": "file:../*.md"},
        {"pr": "https://github.com/owner/private/pull/1"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_validate_options_rejects_what_only_user_may_give(tmp_path, options):
    (repository := tmp_path / "repository").mkdir()
    (tmp_path / "outside.md").touch()
    for name in ("link.md", "file:link.md"):
        (repository / name).symlink_to("../outside.md")
    validate_options({"task": "Read ../outside.md " * 500, "paths": ["."], "pr": 1}, repository)
    with pytest.raises(InvalidRequestError) as error:
        validate_options(options, repository)
    assert error.value.code == "reserved-for-user"


@pytest.mark.slow
def test_run_outlives_server_and_later_server_reports_and_dismisses(project):
    project.create_change({"add.py": ADD})
    project.write_script("def review(task): wait_for_signal('go'); return find_bugs(task)")
    started, cancelled, restarted = call_tools(
        project, ("start_run", REVIEW), ("cancel_run", {}), ("start_run", REVIEW)
    )
    statuses = [result.structured_content for result in (started, cancelled, restarted)]
    assert [status["status"] for status in statuses] == ["running", "stopped", "running"]
    assert project.get_status()["status"] == "running"

    project.send_signal("go")
    run_id = {"run_id": statuses[0]["id"]}
    status, report, runs, dismissed, missing = call_tools(
        project,
        ("get_status", run_id | {"wait_seconds": 50}),
        ("get_report", run_id),
        ("list_runs", {"mode": "review"}),
        ("dismiss_finding", {"finding_id": "F1", "reason": "Intended"}),
        ("get_status", {"run_id": "00000000"}),
    )
    assert (status.structured_content["code"], dismissed.structured_content["code"]) == (1, 0)
    assert "add.py" in report.structured_content["text"]
    assert [run["open_finding_count"] for run in runs.structured_content["runs"]] == [1]
    assert get_error_code(missing) == "run-not-found"


@pytest.mark.slow
def test_server_neither_answers_waiting_run_nor_lifts_sandbox(project):
    project.create_change({"add.py": ADD})
    project.write_script("def fix(task): return {'summary': 'It needs a decision.'}")
    project.run_relook(*FIX, expect=3)
    results = call_tools(
        project,
        ("dismiss_finding", {"finding_id": "F1", "reason": "Intended"}),
        ("start_run", {"mode": "review", "options": {"unconfined": True}}),
    )
    assert list(map(get_error_code, results)) == ["reserved-for-user"] * 2
    assert get_finding_statuses(project) == {"F1": "parked"}


@pytest.mark.slow
def test_server_rejects_repair_when_waiting_gate_is_unconfined(project):
    project.create_change({"add.py": ADD})
    project.run_relook(*GATE, "--unconfined", expect=3)
    project.commit_files({"add.py": SOUND})
    request = {"mode": "gate", "options": {"unit": "sums", "author": "ann", "reviewer": "alpha"}}
    (result,) = call_tools(project, ("start_run", request))
    assert get_error_code(result) == "reserved-for-user"
    assert project.get_status()["status"] == "waiting"


@pytest.mark.slow
def test_server_rejects_run_of_other_repository(project):
    project.create_change({"add.py": ADD})
    run_id = project.run_relook("review", "--reviewer", "alpha", "--json", expect=1).json["id"]
    project.root = project.create_clone().root
    reference = {"run_id": run_id[:1]}
    results = call_tools(
        project,
        *((name, reference) for name in ("get_status", "get_report", "cancel_run")),
        ("dismiss_finding", reference | {"finding_id": "F1", "reason": "Intended"}),
        ("start_run", {"mode": "fix", "options": {"from_run": run_id}}),
    )
    assert list(map(get_error_code, results)) == ["reserved-for-user"] * 5
