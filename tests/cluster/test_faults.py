"""No call is repeated after a crash, except those that were in flight on a lost host."""

import json
import os
import shutil
import signal
from collections import Counter

import pytest

from tests.support.cluster import get_call_host
from tests.support.project import is_alive, wait_until

pytestmark = pytest.mark.slow

SHORT_TIMEOUT_SECONDS = 4
REVIEW_COMMAND = ("review", "--reviewer", "alpha", "--reviewer", "beta", "--cluster")
REVIEW_COMMAND += ("--budget", "retries=0")
BLOCKING_SCRIPT = """
def review(task):
    wait_for_signal("release")
    report_usage(input_tokens=10, output_tokens=1, cost_usd=1)
    return find_bugs(task)
"""


@pytest.fixture
def project(project):
    project.create_change({"add.py": "def add(a, b):\n    return a + b\n"})
    project.write_script(BLOCKING_SCRIPT)
    return project


def start_review(cluster):
    """Return the driver once its two calls are running, and it knows their hosts."""
    cluster.wait_for_hosts()
    driver = cluster.project.start_relook(*REVIEW_COMMAND)
    cluster.project.wait_for_calls(2)
    wait_until(lambda: all("host" in item for item in cluster.project.get_status()["workers"]))
    return driver


def count_calls_by_provider(project):
    return Counter(call["name"] for call in project.list_calls())


def test_run_repeats_no_call_when_driver_daemon_and_server_are_killed(cluster, temporal_server):
    project = cluster.project
    cluster.configure_cluster(heartbeat_seconds=SHORT_TIMEOUT_SECONDS, grace_seconds=120)
    host = cluster.add_host("--provider", "alpha=1", "--provider", "beta=1")
    driver = start_review(cluster)
    assert f"on {host.name}" in project.run_relook("status").stdout

    driver.kill()
    host.kill_daemon()
    host.start_daemon()
    (host_status,) = cluster.wait_for_hosts()["hosts"]
    assert [slots["running_count"] for slots in host_status["slots"]] == [1, 1]
    driver = project.start_relook("resume", "--json")
    wait_until(lambda: '"adopted"' in project.run_relook("logs", "--json").stdout)
    temporal_server.kill_server()
    project.send_signal("release")
    temporal_server.start_server()

    result = driver.wait()
    assert result.exit_code == 0, result.stderr
    assert count_calls_by_provider(project) == {"alpha": 1, "beta": 1}
    assert result.json["spend"]["calls"] == result.json["spend"]["cost_usd"] == 2


def test_run_repeats_no_call_when_server_and_host_have_deleted_their_records(cluster):
    project = cluster.project
    host = cluster.add_host("--provider", "alpha=1", "--provider", "beta=1")
    start_review(cluster).kill()
    project.send_signal("release")
    host.drain_daemon()
    host.process.wait()
    shutil.rmtree(host.directory / "state/host/runs")
    route_paths = list(project.directory.glob("home/runs/*/attempts/*/route.json"))
    assert len(route_paths) == 2
    for path in route_paths:  # The server has no activity with this index, as after its retention.
        path.write_text(json.dumps(json.loads(path.read_text()) | {"activity_index": 1}))
    host.start_daemon()
    cluster.wait_for_hosts()

    project.run_relook("resume", expect=0)

    assert count_calls_by_provider(project) == {"alpha": 1, "beta": 1}


def test_run_repeats_only_calls_of_lost_host(cluster):
    project = cluster.project
    cluster.configure_cluster(
        extra_toml="caps = { alpha = 1 }",  # The lost call's lease must be released.
        heartbeat_seconds=SHORT_TIMEOUT_SECONDS,
        grace_seconds=SHORT_TIMEOUT_SECONDS,
    )
    lost_host = cluster.add_host("--provider", "alpha=1")
    cluster.add_host("--provider", "beta=1")
    driver = start_review(cluster)
    replacement_host = cluster.add_host("--provider", "alpha=1")
    cluster.wait_for_hosts()

    lost_host.kill_host()
    assert get_call_host(project.wait_for_calls(3)[-1]) == replacement_host.name
    project.send_signal("release")

    assert driver.wait().exit_code == 0
    assert count_calls_by_provider(project) == {"alpha": 2, "beta": 1}


def test_run_counts_cost_of_late_result_and_ignores_its_findings(cluster):
    project = cluster.project
    project.write_script("""
        def review(task):
            is_late = PROVIDER_NAME == "alpha" and get_call_number() <= 2
            wait_for_signal("release late call" if is_late else "release")
            report_usage(input_tokens=10, output_tokens=1, cost_usd=1)
            findings = [make_finding("add.py", 2)] if is_late else []
            return {"examined": task["files"], "findings": findings}
    """)
    cluster.configure_cluster(
        heartbeat_seconds=SHORT_TIMEOUT_SECONDS, grace_seconds=SHORT_TIMEOUT_SECONDS
    )
    silent_host = cluster.add_host("--provider", "alpha=1")
    cluster.add_host("--provider", "beta=1")
    driver = start_review(cluster)
    cluster.add_host("--provider", "alpha=1")
    cluster.wait_for_hosts()

    os.kill(silent_host.process.pid, signal.SIGSTOP)
    project.send_signal("release late call")
    project.wait_for_calls(3)
    os.kill(silent_host.process.pid, signal.SIGCONT)
    wait_until(lambda: list(cluster.store_directory.glob("runs/*/outcomes/*")))
    project.send_signal("release")

    assert driver.wait().exit_code == 0
    spend = project.get_status()["spend"]
    assert (spend["calls"], spend["cost_usd"], spend["calls_without_cost"]) == (3, 3, 0)
    assert project.get_report()["findings"] == []


def test_cancel_ends_remote_processes_with_and_without_driver(cluster):
    project = cluster.project
    cluster.add_host("--provider", "alpha=1", "--provider", "beta=1")
    driver = start_review(cluster)
    project.run_relook("cancel", expect=0)
    assert not any(is_alive(call["pid"]) for call in project.list_calls())
    assert driver.wait().exit_code == 3

    driver = project.start_relook("resume")
    project.wait_for_calls(4)
    driver.kill()
    project.run_relook("cancel", expect=0)
    assert not any(is_alive(call["pid"]) for call in project.list_calls())

    project.send_signal("release")
    project.run_relook("resume", expect=0)


def test_check_series_restarts_on_another_host_when_its_host_drains(cluster):
    project = cluster.project
    project.write_script("")
    signals_path = project.agent_directory / "signals"
    wait_command = (
        f"touch {signals_path}/started; until [ -e {signals_path}/release ]; do sleep .1; done"
    )
    checks = ("--check", f"touch artifact; {wait_command}", "--check", "test -e artifact")
    cluster.configure_cluster(heartbeat_seconds=SHORT_TIMEOUT_SECONDS)
    first_host = cluster.add_host("--provider", "beta=1", "--checks", 1)
    cluster.add_host("--provider", "alpha=1")
    cluster.wait_for_hosts()
    roles = ("--reviewer", "alpha", "--fixer", "alpha")
    driver = project.start_relook("fix", *roles, *checks, "--cluster", "--json")
    project.wait_for_signal("started")
    cluster.add_host("--provider", "beta=1", "--checks", 1)

    first_host.drain_daemon()
    cluster.wait_for_status(lambda status: any(host["is_draining"] for host in status["hosts"]))
    project.send_signal("release")

    assert first_host.process.wait().exit_code == 0
    result = driver.wait()
    assert (result.exit_code, result.json["outcome"]) == (0, "clean"), result.stderr
    assert '"prepared"' in project.run_relook("logs", "--json").stdout
