"""Injects faults into one run at random moments, and restarts its driver until the run ends."""

import math
import os
import random
import signal
import time
from collections import Counter
from dataclasses import dataclass

from tests.chaos.fault_injection import parse_attempt_id
from tests.chaos.invariants import check_invariants, summarize_run
from tests.chaos.process_tree import find_descendants
from tests.chaos.scenarios import SCENARIOS
from tests.support.project import Project, is_alive, wait_until

# A driver that exits before the run ends must print one of these.
RESUMABLE_STOP_MESSAGES = (
    "drained",
    "cancelled",
    "was killed",
    "[run-locked]",
    "the calls budget is spent",
)
MAX_START_COUNT = 200
MAX_FAULT_DELAY_SECONDS = 0.25
PROGRESS_TIMEOUT_SECONDS = 100


@dataclass(frozen=True)
class Baseline:
    """A run of a scenario without faults."""

    summary: dict
    call_count: int
    step_count: int
    duration_seconds: float


class Trial:
    """One run of the scenario for `mode`. A fault is a function that takes the trial."""

    def __init__(self, project, mode, seed):
        self.project = project
        self.scenario = SCENARIOS[mode]
        self.command = self.scenario.prepare_trial(project)
        self.rng = random.Random(f"{mode} {seed}")
        self.counts = Counter()
        self.drivers = []  # Those that are not reaped yet.
        self.faulted_attempt_ids = set()
        self.faulted_job_keys = set()
        self.allowed_stop_messages = RESUMABLE_STOP_MESSAGES
        self._is_finished = False
        self._call_limit = 1000
        self._checkout = project.snapshot_checkout()

    def start_driver(self):
        """Run the same command again, as a user would."""
        driver = self.project.start_relook(*self.command, "--budget", f"calls={self._call_limit}")
        self.drivers.append(driver)
        wait_until(lambda: os.getpgid(driver.pid) == driver.pid)  # killpg needs its own group.

    def reap_drivers(self):
        for driver in [driver for driver in self.drivers if not is_alive(driver.pid)]:
            self.drivers.remove(driver)
            self._handle_driver_exit(driver.wait())

    def ensure_driver(self):
        """Start a driver if the run needs one, and return whether the run is still unfinished."""
        self.reap_drivers()
        if not self.drivers and not self._is_finished:
            self.counts["starts"] += 1
            assert self.counts["starts"] < MAX_START_COUNT, (
                f"the run is unfinished after {MAX_START_COUNT} starts"
            )
            self.start_driver()
        return not self._is_finished

    def list_run_directories(self):
        return [store.parent for store in self.project.directory.glob("home/runs/*/run.db")]

    def count_steps(self):
        """Return the number of transitions and completed jobs so far."""
        log_paths = self.project.directory.glob("home/runs/*/log.jsonl")
        log_text = "".join(path.read_text() for path in log_paths)
        return log_text.count('"entered"') + log_text.count('"landed"')

    def run_with_faults(self, baseline, faults, fault_count):
        """Run to the end, compare the result with `baseline`, and return the counters.

        `fault_count` of `faults` are scheduled at random steps, and more hit paused workers. The
        seed fixes the schedule, but the timing of processes still varies between trials.
        """
        self._call_limit = self.rng.randint(1, baseline.call_count)
        for step, delay_seconds, fault in self._schedule_faults(baseline, faults, fault_count):
            self._advance_to_step(step, faults)
            time.sleep(delay_seconds)
            if self.ensure_driver():
                fault(self)
        self._advance_to_step(math.inf, faults)

        summary = self.finish_run()
        for key, expected in baseline.summary.items():
            assert summary[key] == expected, f"{key} is {summary[key]}, expected {expected}"
        call_count = len(self.project.list_calls())
        repeated_count = call_count - baseline.call_count
        return self.counts + Counter(
            {"runs": 1, "calls": call_count, "repeated calls": repeated_count}
        )

    def finish_run(self):
        """Run to the end with no further fault, check the invariants, and return the summary."""
        wait_until(lambda: not self.ensure_driver() and not self.drivers, PROGRESS_TIMEOUT_SECONDS)
        check_invariants(self.project, self.faulted_attempt_ids)
        assert self.project.snapshot_checkout() == self._checkout, "the user's checkout changed"
        return summarize_run(self.project)

    def _schedule_faults(self, baseline, faults, fault_count):
        """Return tuples of a step, a delay in seconds and a fault, in order of step."""
        steps = sorted(self.rng.randrange(baseline.step_count) for _ in range(fault_count))
        step_seconds = baseline.duration_seconds / baseline.step_count
        max_delay_seconds = min(step_seconds, MAX_FAULT_DELAY_SECONDS)
        return [
            (step, self.rng.uniform(0, max_delay_seconds), self.rng.choice(faults))
            for step in steps
        ]

    def _advance_to_step(self, step, faults):
        """Return when the run reaches `step` or ends. Until then, handle workers that pause."""

        def has_reached_step():
            return not self.ensure_driver() or self.count_steps() >= step

        while True:
            wait_until(
                lambda: has_reached_step() or self._list_pause_markers(), PROGRESS_TIMEOUT_SECONDS
            )
            if has_reached_step():
                return
            self._inject_faults_during_pauses(faults)

    def _list_pause_markers(self):
        """Return the file of each paused worker, which is named after its attempt id."""
        return list(self.project.agent_directory.glob("paused/*"))

    def _inject_faults_during_pauses(self, faults):
        for marker in self._list_pause_markers():
            marker.unlink()
            for _ in range(self.rng.choice([0, 1, 1, 2])):
                if self.ensure_driver():
                    self.rng.choice(faults)(self)
            # A worker that has lost its supervisor stays paused: relook must kill it.
            if marker.name in map(parse_attempt_id, find_descendants().values()):
                self.project.send_signal(marker.name)

    def _handle_driver_exit(self, result):
        output = result.stdout + result.stderr
        assert len(self.project.list_calls()) <= self._call_limit, "the calls budget was exceeded"
        is_stopped = result.stdout.startswith("stopped:")  # A drained panel exits with code 0.
        if result.exit_code in (0, 1) and not is_stopped:
            self._is_finished = True
        elif result.exit_code >= 0:
            assert any(message in output for message in self.allowed_stop_messages), output
            if f"of {self._call_limit});" in output:
                self.counts["budget stops"] += 1
                self._call_limit *= 3
        else:
            assert -result.exit_code in (signal.SIGKILL, signal.SIGTERM), output


def run_baseline(directory, mode):
    trial = Trial(Project(directory), mode, 0)
    start_time = time.monotonic()
    summary = trial.finish_run()
    assert summary["outcome"] == trial.scenario.outcome, summary
    call_count = len(trial.project.list_calls())
    return Baseline(summary, call_count, trial.count_steps(), time.monotonic() - start_time)


def run_trial(directory, mode, seed, baseline, faults, fault_count):
    """Call `Trial.run_with_faults` in a new project, in which every worker pauses once."""
    project = Project(directory)
    (project.agent_directory / "paused").mkdir()
    return Trial(project, mode, seed).run_with_faults(baseline, faults, fault_count)
