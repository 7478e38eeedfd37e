"""The driver's policies, with a launcher and a clock that the test holds."""

from __future__ import annotations

import json
import threading
from collections import Counter
from typing import Any

import pytest

from relook.engine.attempts import MAX_RELAUNCH_COUNT
from relook.engine.budgets import Budget
from relook.engine.driver import Driver, DriverConfig
from relook.engine.errors import InfrastructureError
from relook.engine.failures import Failure, Kind
from relook.engine.graph import Edge, End, Graph, State
from relook.engine.jobs import AttemptJob, BillingTarget, Question
from relook.engine.launcher_executor import ProcessResponse
from relook.engine.log import open_run_log
from relook.engine.ports import ExitReason, ProcessExit
from relook.engine.run_directory import RunDirectory
from relook.engine.status import Code, read_status
from relook.engine.usage import Usage
from relook.engine.values import Value
from relook.testing.simulator import open_test_run

HOUR_SECONDS = 3600


class ScriptedCall(AttemptJob[Any, str, ProcessResponse, str], name="test.call"):
    word: str
    provider: str = "p"
    group: str | None = None
    rank: int = 0

    @property
    def concurrency_group(self):
        return self.group

    @property
    def priority(self):
        return self.rank

    def get_billing_target(self, context):
        return BillingTarget("test", self.provider, None)

    def build_request(self, context, attempt):
        context.previous_errors.append(attempt.previous_error)
        return self.word

    def handle_response(self, context, attempt, response):
        outcome = context.script[self.word].pop(0) if context.script.get(self.word) else "done"
        if callable(outcome):
            outcome = outcome()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


class Confirm(Question[bool], name="test.confirm"):
    pass


class Jobs(Value):
    calls: list[ScriptedCall]
    asks_question: bool = False


def create_jobs(run):
    return [*run.plan.calls, *([Confirm(text="Sure?")] if run.plan.asks_question else [])]


def describe_results(run):
    results = map(run.result, run.jobs(ScriptedCall))
    return " ".join(map(str, [*results, *run.list_results(Confirm)]))


WORK, DONE = State("work", create_jobs), End("over", code=Code.PASSED)
GRAPH = Graph(
    Edge(WORK, DONE, when=describe_results), Edge(WORK, DONE), budgets=[Budget("retries", 2)]
)


class DriverHarness:
    """The job context, the executor and the clock. An attempt ends as soon as it is polled."""

    def __init__(self, directory):
        self.directory, self.run_directory = directory, RunDirectory(directory)
        self.script, self.usage, self.previous_errors = {}, Usage(), []
        self.launches, self.events, self.on_event = {}, [], lambda event: None
        self.wall_time, self.monotonic_time, self.seconds = 1e9, 0.0, 0.0

    def time(self):
        self.wall_time += 0.001
        return self.wall_time

    def monotonic(self):
        return self.monotonic_time

    def submit_attempt(self, attempt_id, word):
        self.launches.setdefault(attempt_id, (word, self.wall_time))

    def poll_attempt(self, attempt_id, timeout_seconds):
        return ProcessResponse(ProcessExit(ExitReason.EXITED, 0, self.seconds), self.usage)

    def list_launched_words(self):
        return [word for word, _ in self.launches.values()]

    def get_status(self):
        return read_status(self.run_directory)

    def drive_run(self, *calls, budgets=None, workers=1, asks_question=False):
        self.plan = Jobs(calls=calls, asks_question=asks_question) if calls else self.plan
        with (
            open_test_run(self.directory, GRAPH, self.plan, budgets) as run,
            open_run_log(self.run_directory.log, self._record_event) as log,
        ):
            config = DriverConfig(
                self, self, log, self.run_directory.drain_file, workers, clock=self
            )
            self.driver = Driver(run, config)
            stop = self.driver.drive_run()
            run.store.commit_transaction()
            return stop

    def _record_event(self, event):
        self.events.append(dict(event))
        if event.get("remedy") == "retry":
            self.wall_time += 60  # Past the backoff.
        self.on_event(event)


@pytest.fixture
def harness(tmp_path):
    return DriverHarness(tmp_path / "run")


def make_limit_failure(harness, seconds=None):
    return lambda: Failure(Kind.LIMIT, "slow down", seconds and harness.wall_time + seconds)


def test_driver_retries_invalid_reply_with_previous_error_until_retries_are_spent(harness):
    harness.script["a"] = [Failure(Kind.BAD_REPLY, f"wrong {n}") for n in range(5)]
    assert harness.drive_run(ScriptedCall(word="a")).reason == "bad-reply: wrong 2"
    assert harness.previous_errors == [None, "wrong 0", "wrong 1"]
    assert harness.get_status()["budgets"]["retries"] == {"spent": 2, "limit": 2}


def test_driver_delays_retry_after_crash(harness):
    harness.script["a"] = [Failure(Kind.CRASH, "boom")]
    harness.drive_run(ScriptedCall(word="a"))
    with open_test_run(harness.directory, GRAPH, harness.plan) as run:
        first, second = run.list_attempts()
    assert first.ended_at + 0.5 <= first.retry_at <= second.started_at


@pytest.mark.parametrize(
    "kind", [Kind.NO_LOGIN, Kind.UNKNOWN_MODEL, Kind.MISSING_PROGRAM, Kind.STORAGE, Kind.BLOCKED]
)
def test_driver_stops_without_retry_when_user_must_act(harness, kind):
    harness.script["a"] = [Failure(kind, "do this")]
    stop = harness.drive_run(ScriptedCall(word="a"), ScriptedCall(word="b"), budgets={"retries": 0})
    assert (stop.code, stop.reason, harness.list_launched_words()) == (
        3,
        f"p: {kind}: do this",
        ["a"],
    )
    assert harness.drive_run().reason == "done done"


def test_driver_limits_uncharged_relaunches(harness):
    harness.script["a"] = [Failure(Kind.INTERRUPTED, "gone")] * (MAX_RELAUNCH_COUNT + 1)
    assert harness.drive_run(ScriptedCall(word="a"), budgets={"retries": 0}).code == Code.STOPPED
    assert len(harness.launches) == MAX_RELAUNCH_COUNT + 1
    assert harness.drive_run().reason == "done"


def test_driver_keeps_attempt_open_when_response_handling_fails(harness):
    harness.script["a"] = [InfrastructureError("the disk is full", code="disk-full")]
    assert "[disk-full]" in harness.drive_run(ScriptedCall(word="a")).reason
    assert harness.drive_run().reason == "done"
    assert harness.list_launched_words() == ["a"]


def test_rate_limit_pauses_only_its_provider_across_restarts(harness):
    harness.script["a"] = [make_limit_failure(harness, HOUR_SECONDS)]
    harness.on_event = lambda event: event["event"] == "landed" and harness.driver.drain_workers()
    calls = ScriptedCall(word="a"), ScriptedCall(word="b"), ScriptedCall(word="other", provider="q")
    assert harness.drive_run(*calls, budgets={"retries": 0}).reason == "drained"
    assert harness.list_launched_words() == ["a", "other"]
    (wait,) = harness.get_status()["waits"]

    harness.on_event = lambda event: None
    sleep = threading.Timer(
        0.1, lambda: setattr(harness, "wall_time", harness.wall_time + 8 * HOUR_SECONDS)
    )
    sleep.start()  # The machine sleeps: the wall_time clock jumps, and the monotonic one does not.
    assert harness.drive_run().reason == "done done done"
    assert all(at >= wait["until"] for _, at in list(harness.launches.values())[2:])
    assert harness.get_status()["waits"] == []
    assert harness.get_status()["budgets"]["hours"]["spent"] == 0


def test_rate_limit_allows_one_probe_call_with_growing_delays(harness):
    harness.script["a"] = [make_limit_failure(harness)] * 3
    harness.script["b"] = harness.script["c"] = both = [make_limit_failure(harness)] * 2
    pauses = []

    def skip_pause(event):
        if event["event"] == "paused" and not both and len(harness.events) > 8:
            pauses.append(event["until"] - harness.wall_time)
            harness.wall_time = event["until"]

    harness.on_event = skip_pause
    harness.drive_run(
        ScriptedCall(word="a"), ScriptedCall(word="b"), ScriptedCall(word="c"), workers=3
    )
    assert harness.list_launched_words()[3:6] == ["a", "a", "a"]
    assert len(pauses) == 3
    assert pauses == sorted(pauses)
    assert pauses[-1] >= 120


def test_usd_budget_counts_failed_attempts_across_restarts(harness):
    harness.usage = Usage(cost_usd=0.6)
    harness.script["a"] = [Failure(Kind.CRASH, "boom")] * 2
    assert (
        "usd budget is spent (1.2 of 1)"
        in harness.drive_run(ScriptedCall(word="a"), budgets={"usd": 1}).reason
    )
    assert harness.drive_run().code == Code.STOPPED
    assert (len(harness.launches), harness.get_status()["spend"]["cost_usd"]) == (2, 1.2)


def test_usd_budget_stops_run_when_timed_out_attempt_reports_no_cost(harness):
    harness.script["a"] = [Failure(Kind.TIMEOUT, "slow")] * 3
    assert harness.drive_run(ScriptedCall(word="a"), budgets={"usd": 1}).code == Code.STOPPED
    assert len(harness.launches) == 1


def test_tokens_budget_counts_all_providers(harness):
    harness.usage = Usage(input_tokens=70, cached_tokens=50, output_tokens=10)
    calls = [ScriptedCall(word=word, provider=word) for word in "abc"]
    assert (
        "tokens budget is spent (160 of 100)"
        in harness.drive_run(*calls, budgets={"tokens": 100}).reason
    )


def test_hours_budget_counts_worker_time_without_driver(harness):
    harness.seconds = 2 * HOUR_SECONDS
    stop = harness.drive_run(ScriptedCall(word="a"), ScriptedCall(word="b"), budgets={"hours": 1.5})
    assert "hours budget is spent (2 of 1.5)" in stop.reason


def test_calls_budget_applies_when_usage_is_unreported(harness):
    harness.drive_run(*(ScriptedCall(word=word) for word in "abc"), budgets={"calls": 2}, workers=8)
    spend = harness.get_status()["spend"]
    assert (spend["calls"], spend["cost_usd"], spend["calls_without_cost"]) == (2, None, 2)
    assert len(harness.launches) == 2


def test_concurrency_group_runs_jobs_serially_by_priority(harness):
    calls = [ScriptedCall(word=f"serial{n}", group="serial", rank=n) for n in range(4)]
    harness.drive_run(*calls, ScriptedCall(word="free"), workers=3)
    keys = [(e["event"], e["job"][-1]) for e in harness.events if "job" in e]
    serial = [step for step in keys if step[1] != "4"]
    assert serial == [(event, key) for key in "3210" for event in ("launched", "landed")]
    assert keys[1] == ("launched", "4")


def test_question_waits_after_other_jobs_complete(harness):
    stop = harness.drive_run(ScriptedCall(word="a"), asks_question=True)
    assert (stop.status, stop.reason, harness.list_launched_words()) == ("waiting", "Sure?", ["a"])
    with open_test_run(harness.directory, GRAPH, harness.plan) as run:
        ((key, question),) = run.list_questions().items()
        run.complete_job(key, question, True, 0.0)
        run.store.commit_transaction()
    assert harness.drive_run().reason == "done True"


def test_run_log_has_one_json_line_for_each_event(harness):
    harness.script["a"] = [Failure(Kind.BAD_REPLY, "two\nlines")]
    harness.drive_run(ScriptedCall(word="a"))
    events = [json.loads(line) for line in harness.run_directory.log.read_text().splitlines()]
    assert Counter(e["event"] for e in events) == Counter(entered=2, launched=2, failed=1, landed=1)
