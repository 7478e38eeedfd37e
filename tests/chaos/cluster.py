"""The second part of `make chaos`: each mode on a cluster, compared with a local baseline.

It runs in a network namespace with only loopback, and needs `temporal` on PATH.
"""

import itertools
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import override

import click

from relook.adapters.cluster.placement import read_attempt_host
from tests.chaos.fault_injection import drain_run, kill_driver, kill_driver_group
from tests.chaos.invariants import query_store
from tests.chaos.process_tree import call_in_subreaper
from tests.chaos.scenarios import DEPENDENCY_FILES, SCENARIOS, SETUP_COMMAND
from tests.chaos.trial import PROGRESS_TIMEOUT_SECONDS, Trial, run_baseline
from tests.support.cluster import Cluster, TemporalServer
from tests.support.isolation import is_isolated, run_isolated
from tests.support.project import Project, wait_until
from tests.support.warm import warm

HOST_OPTIONS = ("--provider", "alpha=2", "--provider", "beta=2", "--checks", 1)
HOST_COUNT = 2
HEARTBEAT_SECONDS, GRACE_SECONDS = 4, 15


class ClusterTrial(Trial):
    def __init__(self, project, mode, seed):
        super().__init__(project, mode, seed)
        self.command = (*self.command, "--cluster")
        self.allowed_stop_messages += ("[no-host]", "[cluster-unreachable]")
        self.lost_host_names = set()
        self.server = TemporalServer(project.directory)
        self.server.start_server()
        (dependency_path,) = map(Path, DEPENDENCY_FILES)  # Hosts do not get the checkout's copy.
        install_command = f"mkdir -p {dependency_path.parent} && echo 1 > {dependency_path}"
        self.cluster = Cluster(project, "host", f"setup = '{install_command} && {SETUP_COMMAND}'")
        self.cluster.configure_cluster(
            heartbeat_seconds=HEARTBEAT_SECONDS, grace_seconds=GRACE_SECONDS
        )
        for _ in range(HOST_COUNT):
            self.cluster.add_host(*HOST_OPTIONS)
        self.cluster.wait_for_hosts()

    def choose_host(self):
        return self.rng.choice([host for host in self.cluster.hosts if host.process.pid])

    @override
    def finish_run(self):
        wait_until(lambda: not self.ensure_driver() and not self.drivers, PROGRESS_TIMEOUT_SECONDS)
        for host in self.cluster.hosts:
            host.kill_daemon()  # Any process that remains is an orphan.
        self.server.kill_server()
        (run_path,) = self.list_run_directories()
        for attempt in query_store(run_path, "SELECT * FROM attempts"):
            # A check on a live host fails too, if the earlier commands of its series were lost.
            may_lack_tree = self.lost_host_names and not attempt["provider"]
            if may_lack_tree or read_attempt_host(run_path, attempt["id"]) in self.lost_host_names:
                self.faulted_attempt_ids.add(attempt["id"])
        return super().finish_run()


def restart_daemon(trial):
    host = trial.choose_host()
    host.kill_daemon()
    host.start_daemon()
    trial.counts["killed: host daemons"] += 1


def restart_server(trial):
    trial.server.kill_server()
    trial.server.start_server()
    trial.counts["killed: servers"] += 1


def replace_host(trial):
    host = trial.choose_host()
    host.kill_host()
    trial.lost_host_names.add(host.name)
    trial.cluster.add_host(*HOST_OPTIONS)
    trial.counts["killed: hosts"] += 1


CLUSTER_FAULTS = (
    *[kill_driver, kill_driver_group, restart_daemon] * 2,
    *[restart_server, replace_host, drain_run],
)


def run_cluster_trial(directory, mode, seed, baseline, fault_count):
    project = Project(directory / "project")
    (project.agent_directory / "paused").mkdir()
    return ClusterTrial(project, mode, seed).run_with_faults(baseline, CLUSTER_FAULTS, fault_count)


@click.command()
@click.option(
    "--trials", "trial_count", default=len(SCENARIOS), help="They take the modes in turn."
)
@click.option("--seed", "first_seed", default=0, help="The seed of each mode's first trial.")
@click.option("--mode", "modes", multiple=True, type=click.Choice(list(SCENARIOS)))
@click.option("--faults", "fault_count", default=6, help="Scheduled faults per trial.")
def run_cluster_chaos(trial_count, first_seed, modes, fault_count):
    directory = Path(tempfile.mkdtemp(prefix="relook-chaos-")).resolve()
    if not is_isolated():
        if not (program := shutil.which("temporal")):
            raise click.ClickException(
                "the cluster's trials need `temporal`, which .ci/run installs"
            )
        argv = [sys.executable, "-m", __spec__.name, *sys.argv[1:]]
        result = run_isolated(argv, directory, [Path(program).parent])
        click.echo(result.stdout, nl=False)
        shutil.rmtree(directory)
        sys.exit(result.returncode)

    warm()
    counts, baselines = Counter(), {}
    trials = ((mode, seed) for seed in itertools.count(first_seed) for mode in modes or SCENARIOS)
    for mode, seed in itertools.islice(trials, trial_count):
        if mode not in baselines:
            baselines[mode] = call_in_subreaper(run_baseline, directory / mode, mode)
        trial_directory = directory / f"{mode}-{seed}"
        click.echo(f"--mode {mode} --seed {seed}, in {trial_directory}")
        arguments = (trial_directory, mode, seed, baselines[mode], fault_count)
        counts += call_in_subreaper(run_cluster_trial, *arguments)
    for name, count in sorted(counts.items()):
        click.echo(f"{count:6} {name}")
    shutil.rmtree(directory)


if __name__ == "__main__":
    run_cluster_chaos()
