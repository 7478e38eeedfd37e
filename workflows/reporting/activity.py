"""Computes when a run was active: while it had a driver, or a worker that outlived its driver."""

import json
import math
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from relook.engine.log import EventType
from relook.engine.rows import AttemptRow, SessionRow
from relook.engine.status import Status


class Interval(NamedTuple):
    """A period between two epoch times."""

    started_at: float
    ended_at: float


class DriverPeriod(NamedTuple):
    interval: Interval
    status: str  # The status in which the driver left the run.


def read_adopted_attempt_ids(log_path: Path) -> set[str]:
    """Return the attempts that a restarted driver took over. Only the run log records them."""
    attempt_ids = set()
    marker = f'"{EventType.ATTEMPT_ADOPTED}"'.encode()
    with suppress(FileNotFoundError), log_path.open("rb") as stream:
        for line in filter(lambda line: marker in line, stream):
            with suppress(ValueError):  # A kill or a full disk can truncate a line.
                event = json.loads(line)
                if event["event"] == EventType.ATTEMPT_ADOPTED:
                    attempt_ids.add(event["attempt"])
    return attempt_ids


def list_driver_periods(
    sessions: Sequence[SessionRow],
    attempts: Sequence[AttemptRow],
    adopted_ids: Collection[str],
    heartbeat_at: float | None,
) -> list[DriverPeriod]:
    """Return the period of each session. That of a killed driver ends at its last known action."""
    action_times = sorted(
        [
            *(row.started_at for row in attempts),
            # An adopted attempt may have ended while no driver was alive.
            *(row.ended_at for row in attempts if row.ended_at and row.id not in adopted_ids),
            *([heartbeat_at] if heartbeat_at else []),
        ]
    )
    sessions = _exclude_answer_sessions(sessions, attempts)
    periods = []
    for session, following in zip_longest(sessions, sessions[1:]):
        end_times = [session.ended_at or session.started_at]
        if not session.status:
            index = bisect_left(action_times, following.started_at if following else math.inf)
            end_times += action_times[:index][-1:]
        interval = Interval(session.started_at, max(end_times))
        periods.append(DriverPeriod(interval, session.status or Status.INTERRUPTED))
    return periods


def get_worker_interval(attempt: AttemptRow, ended_at: float) -> Interval:
    """Return when the worker ran, which for one that a restart launched excludes the pause."""
    return Interval(max(attempt.started_at, ended_at - (attempt.seconds or 0)), ended_at)


def merge_intervals(intervals: Iterable[Interval]) -> list[Interval]:
    """Return the union of `intervals`, as disjoint intervals in ascending order."""
    merged: list[Interval] = []
    for interval in sorted(intervals):
        if merged and interval.started_at <= merged[-1].ended_at:
            ended_at = max(merged[-1].ended_at, interval.ended_at)
            merged[-1] = Interval(merged[-1].started_at, ended_at)
        else:
            merged.append(interval)
    return merged


def _exclude_answer_sessions(
    sessions: Sequence[SessionRow], attempts: Sequence[AttemptRow]
) -> list[SessionRow]:
    """Return `sessions` without those that only stored an answer or a `--retry`.

    No driver ran in such a session, so its missing status does not mean that it was interrupted.
    """
    answer_sessions = []
    for previous, session, following in zip(sessions, sessions[1:], sessions[2:], strict=False):
        if session.status or previous.status not in (Status.WAITING, Status.FINISHED):
            continue
        if not any(session.started_at <= row.started_at < following.started_at for row in attempts):
            answer_sessions.append(session)
    return [session for session in sessions if session not in answer_sessions]
