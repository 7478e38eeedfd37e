"""Caps, rate limits, and what a run does when no host can take its work."""

import itertools
import json

import pytest

from relook.adapters.cluster import messages
from tests.support.cluster import get_call_host

pytestmark = pytest.mark.slow

REVIEW_COMMAND = ("review", "--reviewer", "alpha", "--cluster")


@pytest.fixture
def project(project):
    return project.create_change({"add.py": "def add(a, b):\n    return a - b\n"})


def test_cap_holds_across_hosts_and_runs(cluster):
    project = cluster.project
    project.write_script("""
        def review(task):
            wait_for_signal("release")
            return {"examined": task["files"], "findings": []}
    """)
    cluster.configure_cluster(extra_toml="caps = { alpha = 2 }")
    for _ in range(2):
        cluster.add_host("--provider", "alpha=2")
    cluster.wait_for_hosts()

    drivers = [project.start_relook(*REVIEW_COMMAND, "--new") for _ in range(4)]
    project.wait_for_calls(2)
    cluster.wait_for_status(lambda status: count_running_attempts(status) == len(drivers))
    project.send_signal("release")

    assert [driver.wait().exit_code for driver in drivers] == [0] * len(drivers)
    changes = [1 if entry["event"] == "started" else -1 for entry in project.read_journal()]
    assert max(itertools.accumulate(changes)) == 2


def count_running_attempts(status):
    return sum(slots["running_count"] for host in status["hosts"] for slots in host["slots"])


def test_rate_limit_pauses_only_account_that_met_it(cluster):
    project = cluster.project
    project.write_script("""
        def review(task):
            if get_call_number() == 1:
                report_usage(retry_after=3600)
                sys.exit(75)
            return find_bugs(task)
    """)
    for _ in range(2):
        cluster.add_host("--provider", "alpha=2")
    cluster.wait_for_hosts()

    project.run_relook(*REVIEW_COMMAND, "--budget", "retries=0", expect=1)

    limited_host, *other_hosts = map(get_call_host, project.list_calls())
    assert len(other_hosts) == 2
    assert limited_host not in other_hosts
    hosts = cluster.get_status()["hosts"]
    assert [host["name"] for host in hosts if host["slots"][0]["paused_until"]] == [limited_host]
    events = map(json.loads, project.run_relook("logs", "--json").stdout.splitlines())
    assert "paused" not in {event["event"] for event in events}


def test_run_stops_resumably_when_no_compatible_host_has_capability(cluster):
    project = cluster.project
    project.write_script("""
        def review(task):
            wait_for_signal("release")
            return find_bugs(task)
    """)

    def set_other_version():
        messages.get_relook_version = lambda: "0.0.1"

    cluster.configure_cluster(heartbeat_seconds=5, grace_seconds=2)
    cluster.add_host("--provider", "beta=1", before=set_other_version)
    cluster.add_host("--provider", "alpha=1")
    assert [host["is_compatible"] for host in cluster.wait_for_hosts()["hosts"]] == [False, True]
    result = project.run_relook(*REVIEW_COMMAND, "--verifier", "beta", expect=3)
    assert result.error_code == "no-host"
    assert "0.0.1" in result.stderr
    result = project.run_relook(*REVIEW_COMMAND, "--unconfined", expect=3)
    assert result.error_code == "host-forbids-unconfined"

    verifier_host = cluster.add_host("--provider", "beta=1")
    cluster.wait_for_hosts()
    driver = project.start_relook(*REVIEW_COMMAND, "--verifier", "beta")
    project.wait_for_calls(1)
    verifier_host.drain_daemon()
    assert verifier_host.process.wait().exit_code == 0
    project.send_signal("release")
    assert driver.wait().exit_code == 3
    assert project.get_status()["reason"].endswith("[no-host]")

    verifier_host.start_daemon()
    cluster.wait_for_hosts()
    project.run_relook("resume", expect=1)
    assert [call["role"] for call in project.list_calls()] == ["review", "verify"]


def test_run_is_rejected_when_checks_need_dependencies_of_checkout(cluster):
    project = cluster.project
    project.write_files(
        {"node_modules/library/index.js": "", "node_modules/.package-lock.json": ""}
    )
    cluster.add_host("--provider", "alpha=1", "--checks", 1)
    cluster.wait_for_hosts()
    command = ("fix", "--reviewer", "alpha", "--fixer", "alpha", "--check", "true", "--cluster")

    assert project.run_relook(*command, expect=2).error_code == "cluster-needs-setup"
    project.commit_files({".gitattributes": "*.bin filter=lfs\n"})
    assert project.run_relook(*command, expect=2).error_code == "cluster-linked-content"
    assert project.list_calls() == []
    # A review does not run the configured checks.
    project.config.write_text('checks = ["true"]\n' + project.config.read_text())
    project.run_relook("review", "--reviewer", "alpha", "--cluster", expect=1)
