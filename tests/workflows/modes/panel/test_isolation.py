"""What workers are told, who verifies whom, and which workers may run at the same time."""

import json
from itertools import pairwise
from pathlib import Path

import pytest

from tests.support.project import is_alive, wait_until
from tests.workflows.modes.panel.common import (
    ADD,
    PANEL,
    create_large_files,
    list_defects,
    write_panel_script,
)

RECORD_INPUTS_SCRIPT = """
inputs = [PROMPT, json.dumps(TASK), os.getcwd(), *map("=".join, os.environ.items())]
hook = os.environ.get("PYTHONPATH", "").split(":")[0] + "/sitecustomize.py"
inputs += [read_text(hook)] if os.path.exists(hook) else []
write_text(f"{AGENT_DIRECTORY}/inputs/{ROLE}.{PROVIDER_NAME}.{os.getpid()}", "\\n".join(inputs))

def read(task):
    reply = find_runnable_bugs(task) if PROVIDER_NAME == "alpha" else find_bugs(task)
    for finding in reply["findings"]:
        finding["failure"] = "OUTPUT-" + ("ONE" if PROVIDER_NAME == "alpha" else "TWO")
        finding["direction"] = f"See {os.getcwd()}/add.py"
    return reply
"""


def test_worker_inputs_omit_origin_and_other_slot_verifies(project):
    project.commit_files({"add.py": ADD, ".gitignore": ".venv/\n"})
    project.write_files({".venv/pyvenv.cfg": "home = /usr/bin\n"})
    venv, root = project.root / ".venv", str(project.root)
    project.env |= {"PWD": root, "OLDPWD": root, "VIRTUAL_ENV": str(venv), "INIT_CWD": root}
    project.env["PATH"] = f"{venv}/bin:{project.env['PATH']}"
    write_panel_script(project, RECORD_INPUTS_SCRIPT)

    project.run_relook(*PANEL, expect=0)

    inputs = {
        tuple(file.name.split(".")[:2]): file.read_text()
        for file in (project.agent_directory / "inputs").iterdir()
    }
    assert "def redirect" in inputs["verify", "beta"]
    for (role, _), text in inputs.items():
        assert [word for word in (root, "alpha", "beta", "slot A", "area-0") if word in text] == []
        assert role != "read" or "OUTPUT-" not in text
    for verifier, own_marker, other_marker in (("alpha", "ONE", "TWO"), ("beta", "TWO", "ONE")):
        text = inputs["verify", verifier]
        assert (f"OUTPUT-{other_marker}" in text, f"OUTPUT-{own_marker}" in text) == (True, False)
        assert "from the co" not in text  # The lens would identify the reader.
        assert "See ./add.py" in text  # So would the path of the reader's tree.


def test_reproductions_do_not_overlap_when_driver_is_killed(project):
    project.commit_files(create_large_files(2, ADD))
    write_panel_script(
        project,
        """
        read = find_runnable_bugs

        def verify(task):
            wait_for_signal("go")
            verdict = confirm_bugs(task)
            write_text(task["candidates"][0]["file"], "modified")
            return verdict
        """,
    )
    first_driver = project.start_relook(*PANEL)
    (verifier_call,) = project.wait_for_calls(1, "verify")
    first_driver.kill()
    assert is_alive(verifier_call["pid"])
    second_driver = project.start_relook(*PANEL)
    log = Path(project.get_status()["rundir"], "dispatch", "progress.log")
    wait_until(lambda: "adopted reproduce" in log.read_text())
    wait_until(lambda: sum(call["role"] == "read" for call in project.read_journal()) == 8)
    project.send_signal("go")

    assert second_driver.wait().exit_code == 0
    scratch_events = [
        call for call in project.read_journal() if call["role"] in ("probe", "verify")
    ]
    assert [call["event"] for call in scratch_events] == ["started", "ended"] * 5
    assert all(earlier["at"] <= later["at"] for earlier, later in pairwise(scratch_events))
    verifiers = project.list_calls("verify")
    assert {call["task"]["probe"]["build"]["answer"] for call in verifiers} == {"yes"}
    # They shared one tree, which was reset after each write.
    assert len({call["cwd"] for call in verifiers}) == 1
    assert [status for *_, status in list_defects(project)] == ["established"] * 2
    assert "had changed part0.py in its copy" in project.get_report()["findings"][0]["reason"]


def test_reproductions_run_concurrently_and_before_all_readers_finish(project):
    project.commit_files(create_large_files(2, ADD))
    write_panel_script(
        project,
        """
        def read(task):
            if task["files"] == ["part1.py"]:
                wait_for_signal("together")
            return find_runnable_bugs(task)

        def verify(task):
            assert task["probe"]["build"]["answer"] == "yes"
            send_signal(PROVIDER_NAME)
            wait_for_signal("alpha"), wait_for_signal("beta")
            send_signal("together")
            return confirm_bugs(task)
        """,
    )

    project.run_relook(*PANEL, "--reproductions", "2", "--workers", "6", expect=0)

    verifiers = project.list_calls("verify")
    assert (len(verifiers), verifiers[0]["cwd"] != verifiers[1]["cwd"]) == (4, True)


@pytest.mark.slow
def test_claims_without_command_are_run_concurrently_when_provider_isolates_network(project):
    project.commit_files(create_large_files(2, ADD))
    project.write_config(each_provider="isolates_network = true")
    write_panel_script(
        project,
        """
        def verify(task):
            assert task["may_run"]
            send_signal(PROVIDER_NAME + task["candidates"][0]["file"])
            wait_for_signal(PROVIDER_NAME + "part0.py"), wait_for_signal(PROVIDER_NAME + "part1.py")
            return confirm_bugs(task)
        """,
    )

    project.run_relook(*PANEL, "--workers", "4", expect=0)

    assert [status for *_, status in list_defects(project)] == ["established"] * 2
    assert len({call["cwd"] for call in project.list_calls("verify")}) > 1


def test_resolve_commands_fail_unit_and_retry_attempt(project):
    project.commit_files({"add.py": ADD})
    write_panel_script(
        project, "def read(task):\n    wait_for_signal('go')\n    return find_bugs(task)"
    )
    process = project.start_relook(*PANEL)
    blocked_calls = project.wait_for_calls(2, "read")
    process.kill()
    run_id, reason = project.get_status()["id"], ("--reason", "It hangs")

    unconfirmed = project.run_relook(
        "resolve-unit", run_id, "area-01-B1", "--fail", *reason, expect=2
    )
    assert "--stopped-confirmed" in unconfirmed.stderr
    confirmation = (*reason, "--stopped-confirmed")
    project.run_relook("resolve-unit", run_id, "area-01-B1", "--fail", *confirmation, expect=0)
    project.run_relook(
        "resolve-attempt", run_id, "area-01-A1", "a0", "--retry", *confirmation, expect=0
    )
    project.run_relook(
        "resolve-attempt", run_id, "area-01-A1", "a0", "--retry", *confirmation, expect=2
    )
    project.run_relook(
        "resolve-unit", run_id, "area-01-A1", "--grant-launches", 3, *reason, expect=0
    )
    assert not any(is_alive(call["pid"]) for call in blocked_calls)
    project.send_signal("go")

    status = json.loads(project.run_relook("resume", "--json", expect=1).stdout)
    assert "It hangs" in status["unread"]["add.py"]
    assert status["budgets"]["retries"]["spent"] == 0
    assert status["budgets"]["launches"]["limit"] == 11
    assert list_defects(project) == [("add.py", 2, "established")]


@pytest.mark.slow
def test_panel_makes_no_clustering_call_when_every_claim_is_refuted(project):
    project.commit_files({"add.py": ADD})
    write_panel_script(
        project,
        """
        def verify(task):
            assert task["may_request_run"]
            ids = [candidate["id"] for candidate in task["candidates"]]
            return {"verdicts": [{"candidate": id_, "status": "refuted"} for id_ in ids]}
        """,
    )

    project.run_relook(*PANEL, expect=0)

    assert (len(project.list_calls("verify")), project.list_calls("cluster")) == (2, [])
