"""The slots and the order of interrupted jobs, and the choice of a fallback."""

from typing import override

import pytest

from relook.engine.jobs import Attempt, BillingTarget, Fallback, Job
from relook.engine.rows import RateLimit
from relook.engine.scheduler import InterruptedAttempt, QueuedJob, Scheduler

PRIMARY = BillingTarget("fix", "primary", None)
SECONDARY = BillingTarget("fix", "secondary", None)


class EditorJob(Job[None]):
    @property
    @override
    def concurrency_group(self):
        return "editors"


def enqueue_job(scheduler, key, target=PRIMARY, **fields):
    scheduler.enqueue_job(QueuedJob(key, EditorJob(), target, needs_attempt=True, **fields))


def start_jobs(scheduler, now):
    """Start every job that can start, and return the key, provider and slot of each."""
    started = []
    while queued := scheduler.dequeue_job(now, allow_attempts=True, allow_billed=True):
        slot = scheduler.find_free_slot("editors", queued.interrupted and queued.interrupted.slot)
        queued.attempt = Attempt(queued.key, slot, is_last=False, previous_error=None)
        started.append((queued.key, queued.provider, slot))
    return started


def test_scheduler_starts_interrupted_job_first_in_its_previous_slot():
    scheduler = Scheduler(2, {"editors": 3})
    enqueue_job(scheduler, "a")
    enqueue_job(scheduler, "b")
    enqueue_job(scheduler, "c", interrupted=InterruptedAttempt("earlier", slot=2))
    assert start_jobs(scheduler, 0) == [("c", "primary", 2), ("a", "primary", 0)]


def test_scheduler_takes_reserved_slot_only_when_no_other_is_free():
    scheduler = Scheduler(4, {"editors": 3}, rate_limits=[RateLimit("primary", 0, 100, 1)])
    enqueue_job(scheduler, "a", interrupted=InterruptedAttempt("earlier", slot=0))
    for key in "bcde":
        enqueue_job(scheduler, key, SECONDARY)
    assert [slot for _, _, slot in start_jobs(scheduler, 1)] == [1, 2, 0]


@pytest.mark.parametrize(
    ("limits", "now", "expected_providers"),
    [
        ({}, 1, ["primary"]),
        ({"primary": 599}, 1, []),
        ({"primary": 600}, 1, ["secondary"]),
        ({"primary": 600}, 600, ["primary"]),
        ({"primary": 600, "secondary": 30}, 1, []),
    ],
)
def test_scheduler_selects_fallback_only_during_long_limit(limits, now, expected_providers):
    rate_limits = [RateLimit(provider, 0, until, 1) for provider, until in limits.items()]
    scheduler = Scheduler(4, rate_limits=rate_limits)
    enqueue_job(scheduler, "a", fallback=Fallback(SECONDARY, min_wait_seconds=600))
    assert [provider for _, provider, _ in start_jobs(scheduler, now)] == expected_providers
