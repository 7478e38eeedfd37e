"""The typed rows of the store. Each field is a column of the table of that name in `schema.py`.

Times are in seconds since the epoch.
"""

from typing import NamedTuple


class RunRow(NamedTuple):
    id: str
    mode: str
    created_at: float
    labels: str
    plan: str


class SessionRow(NamedTuple):
    number: int
    started_at: float
    ended_at: float | None
    status: str | None
    reason: str | None
    code: int | None


class TransitionRow(NamedTuple):
    number: int
    state: str
    reason: str
    at: float


class RecordRow(NamedTuple):
    key: str
    body: str


class JobRow(NamedTuple):
    key: str
    kind: str
    body: str
    completed_at: float | None
    result: str | None
    failure: str | None
    detail: str | None


class AttemptRow(NamedTuple):
    id: str
    job: str
    number: int
    label: str
    slot: int
    started_at: float
    hours_before: float
    task_type: str | None = None
    provider: str | None = None
    model: str | None = None
    ended_at: float | None = None
    seconds: float | None = None
    failure: str | None = None
    detail: str | None = None
    recovery_action: str | None = None
    retry_at: float | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


class RateLimit(NamedTuple):
    """A provider at its limit. After `until`, one call tests it before the others follow."""

    provider: str
    since: float
    until: float
    consecutive_count: int
