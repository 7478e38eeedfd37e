"""Computes the timeline of a run's attempts: one row for each job, with its retries and waits."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby, pairwise, zip_longest
from typing import Literal, NamedTuple

from relook.engine.failures import Kind
from relook.engine.rows import AttemptRow, SessionRow
from relook.workflows.core.text import format_duration
from relook.workflows.reporting.activity import (
    DriverPeriod,
    get_worker_interval,
    list_driver_periods,
    merge_intervals,
)

BarKind = Literal["succeeded", "adopted", "failed", "unfinished", "waiting"]  # CSS classes.


class Bar(NamedTuple):
    kind: BarKind
    left_percent: float
    width_percent: float
    description: str


class TimelineRow(NamedTuple):
    label: str
    provider: str | None
    bars: list[Bar]


class Restart(NamedTuple):
    left_percent: float
    description: str


class Timeline:
    """The layout of `attempts`, with a restart marker for each driver session after the first.

    The time without a driver or a worker takes no width, or an overnight stop would fill the axis.
    `adopted_ids` has the attempts that a restarted driver took over, and `heartbeat_at` is the
    epoch time at which a driver was last alive. `hosts` has the host of each attempt of a cluster.
    """

    def __init__(
        self,
        attempts: Sequence[AttemptRow],
        sessions: Sequence[SessionRow],
        adopted_ids: Collection[str] = (),
        heartbeat_at: float | None = None,
        hosts: Mapping[str, str | None] = frozendict(),
    ) -> None:
        self._hosts = hosts
        periods = list_driver_periods(sessions, attempts, adopted_ids, heartbeat_at)
        worker_intervals = [
            get_worker_interval(row, row.ended_at) for row in attempts if row.ended_at
        ]
        driver_intervals = [period.interval for period in periods]
        self._active_intervals = merge_intervals([*driver_intervals, *worker_intervals])
        self._adopted_ids = adopted_ids
        self.adopted_count = len(adopted_ids)
        self.active_seconds = self._compute_active_seconds(math.inf)
        self.restarts = [self._build_restart(*pair) for pair in pairwise(periods)]
        attempts_by_job = [list(group) for _, group in groupby(attempts, key=lambda row: row.job)]
        attempts_by_job.sort(key=lambda job_attempts: job_attempts[0].started_at)
        self.rows = list(map(self._build_row, attempts_by_job))

    def _build_restart(self, previous: DriverPeriod, period: DriverPeriod) -> Restart:
        restarted_at = period.interval.started_at
        pause = format_duration(restarted_at - previous.interval.ended_at)
        return Restart(self._compute_left_percent(restarted_at), f"{previous.status} for {pause}")

    def _build_row(self, job_attempts: Sequence[AttemptRow]) -> TimelineRow:
        first_attempt = job_attempts[0]
        bars = list(self._build_bars(job_attempts))
        return TimelineRow(first_attempt.label, first_attempt.provider, bars)

    def _build_bars(self, job_attempts: Sequence[AttemptRow]) -> Iterator[Bar]:
        for attempt, retry in zip_longest(job_attempts, job_attempts[1:]):
            started_at, ended_at = attempt.started_at, attempt.ended_at
            is_adopted = attempt.id in self._adopted_ids
            suffix = f" on {host}" if (host := self._hosts.get(attempt.id)) else ""
            suffix += " (adopted)" if is_adopted else ""
            if ended_at is None:
                yield self._build_bar("unfinished", started_at, math.inf, f"unfinished{suffix}")
            elif not attempt.failure:
                start, end = map(self._compute_active_seconds, (started_at, ended_at))
                description = f"{format_duration(end - start)}{suffix}"
                kind: BarKind = "adopted" if is_adopted else "succeeded"
                yield self._build_bar(kind, started_at, ended_at, description)
            else:
                yield self._build_bar("failed", started_at, ended_at, f"{attempt.failure}{suffix}")
                if retry:
                    prefix = "waited" if attempt.failure == Kind.LIMIT else "retried after"
                    description = f"{prefix} {format_duration(retry.started_at - ended_at)}"
                    yield self._build_bar("waiting", ended_at, retry.started_at, description)

    def _build_bar(
        self, kind: BarKind, started_at: float, ended_at: float, description: str
    ) -> Bar:
        left_percent = self._compute_left_percent(started_at)
        width_percent = max(self._compute_left_percent(ended_at) - left_percent, 0)
        return Bar(kind, left_percent, round(width_percent, 2), description)

    def _compute_left_percent(self, timestamp: float) -> float:
        return round(100 * self._compute_active_seconds(timestamp) / (self.active_seconds or 1), 2)

    def _compute_active_seconds(self, timestamp: float) -> float:
        """Return the time from the start of the run to `timestamp`, without the pauses."""
        return sum(
            max(0, min(ended_at, timestamp) - started_at)
            for started_at, ended_at in self._active_intervals
        )
