"""The typed form of the object that `relook status --json` prints."""

import json
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from relook.adapters.cluster.placement import read_attempt_host
from relook.engine.run_directory import RunDirectory
from relook.engine.status import Code, Status, read_status

TERMINAL_STATUSES = (Status.FINISHED, Status.REFUSED)


class BudgetStatus(NamedTuple):
    spent: float
    limit: float | None  # None is unlimited.


class Spend(NamedTuple):
    """The usage of all calls so far. An amount that no provider has reported is None."""

    calls: int
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    calls_without_tokens: int
    calls_without_cost: int


class WorkerStatus(NamedTuple):
    """An attempt that has no recorded end."""

    attempt_id: str
    label: str
    provider: str | None  # None for a command, such as a check.
    started_at: float  # Epoch seconds.
    host: str | None = None  # The host of a cluster that has taken it.


class RateLimitStatus(NamedTuple):
    provider: str
    until: float  # Epoch seconds.


@dataclass(frozen=True)
class RunStatus:
    """The status of a run at the time when it was read."""

    id: str
    mode: str
    status: Status
    state: str | None  # The current state of the mode's graph.
    outcome: str | None  # None until the run has finished.
    exit_code: Code | None  # None while the run is running or interrupted.
    reason: str | None  # Why it stopped. For a waiting run, this is its question.
    created_at: float  # Epoch seconds.
    repository: Path
    target: str
    branch: str | None
    rundir: Path
    drain_file: Path
    budgets: Mapping[str, BudgetStatus]
    spend: Spend
    workers: tuple[WorkerStatus, ...]
    rate_limits: tuple[RateLimitStatus, ...]
    progress: Mapping[str, Any]  # The mode's own counters.
    answer_command: str | None  # The shell command that answers a waiting run.
    has_unapplied_changes: bool
    _document: Mapping[str, Any] = field(repr=False)

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        """Convert `document`, the parsed output of `relook status --json`."""
        workers = (
            WorkerStatus(
                worker["attempt"],
                worker["label"],
                worker["provider"],
                worker["began_at"],
                worker.get("host"),
            )
            for worker in document["workers"]
        )
        return cls(
            id=document["id"],
            mode=document["mode"],
            status=Status(document["status"]),
            state=document["state"],
            outcome=document["outcome"],
            exit_code=None if document["code"] is None else Code(document["code"]),
            reason=document["reason"],
            created_at=document["created_at"],
            repository=Path(document["repository"]),
            target=document["target"],
            branch=document["branch"],
            rundir=Path(document["rundir"]),
            drain_file=Path(document["drain_file"]),
            budgets={name: BudgetStatus(**row) for name, row in document["budgets"].items()},
            spend=Spend(**document["spend"]),
            workers=tuple(workers),
            rate_limits=tuple(RateLimitStatus(**row) for row in document["waits"]),
            progress=document.get("progress", {}),
            answer_command=document.get("answer_with"),
            has_unapplied_changes=document.get("head") != document.get("applied"),
            _document=document,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `relook status --json` prints."""
        return deepcopy(dict(self._document))

    def to_json(self) -> str:
        """Return the text that `relook status --json` prints."""
        return json.dumps(self._document)


def read_run_status(run_directory: RunDirectory) -> RunStatus:
    """Read the status from the store, and add the host of each worker that runs on a cluster."""
    document = read_status(run_directory)
    for worker in document["workers"]:
        if host := read_attempt_host(run_directory.path, worker["attempt"]):
            worker["host"] = host
    return RunStatus.from_dict(document)
