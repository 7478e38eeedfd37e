"""Each mode gives the result on a cluster that it gives on the driver's machine."""

import json

import pytest

from tests.support.cluster import get_call_host, serve_s3
from tests.support.project import Project

pytestmark = pytest.mark.slow

BUGGY_FILES = {
    "add.py": "def add(a, b):\n    return a - b\n",
    "multiply.py": "def multiply(a, b):\n    return a / b\n",
}
PROVIDER_OPTIONS = ("--provider", "alpha=2", "--provider", "beta=2")
# The second check passes only in the tree in which `setup` and the first check have run.
CHECK_CONFIG = """
setup = "mkdir -p node_modules && echo built > node_modules/library"
checks = ["cp node_modules/library artifact", "grep -q built artifact"]
"""
FIXER_SCRIPT = """
def fix(task):
    assert read_text("node_modules/library") == "built\\n"
    return repair_bugs(task)
"""


def create_change(project):
    base_files = {"relook.toml": CHECK_CONFIG, ".gitignore": "node_modules\nartifact\n"}
    project.create_change(BUGGY_FILES, base_files)
    project.write_script(FIXER_SCRIPT)
    return project


def run_mode(project, *arguments):
    """Return the parts of the run's result that must not depend on where its attempts ran."""
    result = project.run_relook(*arguments, "--json")
    assert result.exit_code in (0, 1), result.stderr
    status, report = result.json, project.get_report()
    findings = sorted((item["fingerprint"], item["status"]) for item in report["findings"])
    assert len(findings) == len(BUGGY_FILES)
    tree = status["branch"] and project.run_git("rev-parse", f"{status['branch']}^{{tree}}")
    return result.exit_code, status["outcome"], status["spend"]["calls"], findings, tree


@pytest.fixture
def local_project(tmp_path_factory):
    return create_change(Project(tmp_path_factory.mktemp("local")))


def test_review_matches_local_result_and_sends_only_deltas(cluster, local_project):
    project = create_change(cluster.project)
    secret = "ghp_" + "wT7kQ2mZ9xL4vB8nR3cY6dF1gH5jS0pAeU2i"
    for each_project in (project, local_project):
        each_project.write_files({"token.py": f'TOKEN = "{secret}"\n'})
        each_project.run_git("add", "token.py")
    host = cluster.add_host(*PROVIDER_OPTIONS)
    project.env["RELOOK_TEST_DRIVER_SECRET"] = "value"
    cluster.wait_for_hosts()
    arguments = ("review", "--dirty", "--reviewer", "alpha")

    assert run_mode(project, *arguments, "--cluster") == run_mode(local_project, *arguments)

    calls = project.list_calls()
    assert {get_call_host(call) for call in calls} == {host.name}
    assert all(call["cwd"].startswith(str(host.directory)) for call in calls)
    assert not any("RELOOK_TEST_DRIVER_SECRET" in call["env"] for call in calls)
    (git_dir,) = host.directory.glob("state/host/runs/*/work/git")
    objects = project.run_git(f"--git-dir={git_dir}", "cat-file", "--batch", "--batch-all-objects")
    assert "TOKEN = " in objects
    assert secret not in objects
    stored_files = [path for path in cluster.store_directory.rglob("*") if path.is_file()]
    assert not any(secret.encode() in path.read_bytes() for path in stored_files)
    events = map(json.loads, project.run_relook("logs", "--json").stdout.splitlines())
    completed = [event for event in events if event["event"] == "landed" and event["attempt"]]
    assert {event["host"] for event in completed} == {host.name}
    assert "examined" in project.run_relook("logs", "--attempt", completed[0]["attempt"]).stdout
    assert host.name in project.run_relook("report", "--format", "html").stdout

    # A second run reuses the cache, and the history that the first one uploaded.
    (history_path,) = cluster.store_directory.glob("history/*/*")
    project.run_git("rm", "-qf", "token.py")
    project.commit_files({"other.py": "VALUE = 1\n"})
    project.run_relook("review", "--reviewer", "alpha", "--cluster", expect=1)
    assert project.list_calls("review")[-1]["task"]["files"] == ["other.py"]
    (delta_path,) = set(cluster.store_directory.glob("history/*/*")) - {history_path}
    assert delta_path.stat().st_size < history_path.stat().st_size
    project.run_git("bundle", "verify", "-q", str(delta_path))

    project.run_relook("gc", expect=0)
    assert [path.name for path in cluster.store_directory.rglob("*") if path.is_file()] == [
        host.name
    ]


def test_fix_matches_local_result_through_s3_when_checks_have_own_hosts(
    cluster, local_project, tmp_path_factory
):
    project, s3_directory = create_change(cluster.project), tmp_path_factory.mktemp("s3")
    with serve_s3(s3_directory) as store_toml:
        cluster.configure_cluster(store_toml)
        cluster.add_host(*PROVIDER_OPTIONS)
        cluster.add_host("--provider", "beta=1", "--checks", 1)
        cluster.add_host("--provider", "ruff=1", "--checks", 1)
        cluster.wait_for_hosts()
        arguments = ("fix", "--reviewer", "alpha", "--fixer", "alpha")
        result = run_mode(project, *arguments, "--cluster")
        cluster_check = project.run_relook("doctor", "--json").json["cluster"]

    assert result == run_mode(local_project, *arguments)
    assert result[:2] == (0, "clean")
    assert list(s3_directory.glob("bucket/relook/runs/*/results/*"))
    assert (cluster_check["ready"], cluster_check["host_count"]) == (True, 3)


def test_panel_matches_local_result(cluster, local_project):
    project = create_change(cluster.project)
    cluster.add_host("--provider", "alpha=2", "--checks", 1)
    cluster.add_host("--provider", "beta=2")
    cluster.wait_for_hosts()
    arguments = ("panel", *BUGGY_FILES, "--slots", "alpha,beta", "--go")

    assert run_mode(project, *arguments, "--cluster") == run_mode(local_project, *arguments)
    assert len({get_call_host(call) for call in project.list_calls()}) == 2


def test_check_sees_whole_history_after_shallow_clone_is_deepened(cluster):
    project = cluster.project
    project.commit_files({"first.txt": ""})
    project.create_change({"add.py": "def add(a, b):\n    return a + b\n"})
    cluster.add_host("--provider", "alpha=1", "--checks", 1)
    cluster.wait_for_hosts()

    def run_fix(commit_count):
        check = f'test "$(git rev-list --count HEAD)" = {commit_count}'
        roles = ("--reviewer", "alpha", "--fixer", "alpha")
        project.run_relook("fix", *roles, "--check", check, "--cluster", expect=0)

    project.write_files({".git/shallow": project.run_git("rev-parse", "main") + "\n"})
    run_fix(commit_count=2)
    project.write_files({".git/shallow": None})
    run_fix(commit_count=3)


def test_host_config_decides_sandbox_and_failed_setup_stops_run_resumably(
    cluster, tmp_path_factory
):
    project, program_path = cluster.project, tmp_path_factory.mktemp("private") / "program"
    program_path.write_text("#!/bin/sh\n")
    program_path.chmod(0o755)
    marker_path = project.directory / "setup-marker"
    # It fails on the second host. `--check` would grant a local run access to the program.
    config_text = f'setup = "mkdir {marker_path}"\nchecks = ["! {program_path}"]\n'
    project.create_change({"add.py": BUGGY_FILES["add.py"]}, {"relook.toml": config_text})
    cluster.add_host("--provider", "alpha=1")
    cluster.add_host("--provider", "beta=1", "--checks", 1)
    cluster.wait_for_hosts()
    project.write_script(f"""
        def fix(task):
            os.rmdir({str(marker_path)!r})
            return repair_bugs(task)
    """)

    project.run_relook("fix", "--reviewer", "alpha", "--fixer", "alpha", "--cluster", expect=3)
    assert project.get_status()["reason"].endswith("[host-setup-failed]")
    assert project.list_calls("fix") == []

    marker_path.rmdir()
    assert project.run_relook("resume", "--json", expect=0).json["outcome"] == "clean"
