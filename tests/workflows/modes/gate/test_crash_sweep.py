import json

import pytest

from tests.support.sweep import (
    boundary_kinds,
    get_min_crash_count,
    list_branch_commits,
    run_crash_sweep,
    run_repeated_crashes,
)
from tests.workflows.modes.gate.common import (
    BROKEN,
    GATE,
    SOUND,
    WITH_FIXER,
    read_reservation_document,
)

PREVIEW = '{"schema_version": "1", "reviewable_files": []}'


def set_up_packet(project):
    project.create_change({"add.py": BROKEN})
    packet = {"coverage_assist": {"command": ["sh", "-c", f"echo '{PREVIEW}'"]}}
    project.write_files({"packet.json": json.dumps(packet)})


def read_final_state(project):
    report = project.get_report()
    grant = read_reservation_document(project)["grant"]
    assert (report["outcome"], report["coverage_assist"]["status"]) == ("closed", "READY")
    assert grant["receipt"] == report["receipt"]
    # Commit ids depend on the run's start time.
    findings = [finding | {"commits": len(finding["commits"])} for finding in report["findings"]]
    return findings, grant["result"]["outcome"], list_branch_commits(project)


@pytest.mark.slow
@pytest.mark.timeout(600)
@boundary_kinds
def test_gate_reaches_same_result_when_driver_crashes(sweep_directory, boundary_kind):
    command = (*WITH_FIXER, "--packet", "packet.json")
    crash_count = run_repeated_crashes(
        sweep_directory, boundary_kind, set_up_packet, command, read_final_state
    )
    assert crash_count >= get_min_crash_count(boundary_kind, commit_count=28, launch_count=3)


def set_up_user_repair(project):
    project.create_change({"add.py": BROKEN})
    project.run_relook(*GATE, expect=3)
    project.commit_files({"add.py": SOUND})


def read_grant_result(project):
    return read_reservation_document(project)["grant"]["result"]


@pytest.mark.slow
def test_closure_of_user_repair_reaches_same_result_when_driver_crashes(sweep_directory):
    crash_count = run_crash_sweep(
        sweep_directory, 1, set_up_user_repair, GATE, read_grant_result, stride=4
    )
    assert crash_count >= 5
