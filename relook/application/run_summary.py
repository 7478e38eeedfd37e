"""The summary file of a run, from which `list` and `stats` work without opening its store."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from relook.application.client_context import ClientContext
from relook.application.mode_registry import CUSTOM_GRAPH_MODE, validate_mode_name
from relook.engine.errors import InvalidRequestError
from relook.engine.run_directory import RunDirectory
from relook.engine.status import Status, read_status
lazy from relook.application.stored_run import AnyMode
lazy from relook.engine.run import Run

SUMMARY_FILE_NAME = "summary.json"
DECIMAL_PLACES = 6
_STATUS_KEYS = (
    *("id", "mode", "created_at", "status", "outcome", "repository", "target"),
    *("open_findings", "spend"),
)


class RunSummary(NamedTuple):
    """The part of a run's status that `relook list` shows."""

    id: str
    mode: str
    created_at: float  # Epoch seconds.
    status: Status
    outcome: str | None
    repository: str
    target: str
    open_finding_count: int | None  # As of the run's last stop. None if that was not recorded.
    call_count: int
    cost_usd: float | None  # None unless a provider has reported one.
    is_cost_complete: bool


@dataclass(frozen=True)
class ModelStatistics:
    """The totals of one model. The field names are the keys of `relook stats --json`."""

    provider: str
    model: str | None  # None is the provider's default.
    replies: int = 0
    failures: int = 0
    seconds: float = 0
    tokens: int = 0
    cost_usd: float = 0
    calls_without_cost: int = 0
    findings_judged: int = 0
    findings_confirmed: int = 0


class Statistics(NamedTuple):
    models: list[ModelStatistics]
    run_count: int
    skipped_run_count: int  # Runs that have never stopped, and so have no summary.


def serialize_summary(mode: AnyMode, run: Run[Any], status: Mapping[str, Any]) -> str:
    """Return the content of the summary file of `run`."""
    models = _sum_by_model(_list_contributions(mode, run))
    summary = {key: status.get(key) for key in _STATUS_KEYS}
    return json.dumps({"run": summary, "models": list(map(asdict, models))})


def read_run_summary(run_directory: RunDirectory) -> RunSummary:
    """Return the summary, from the file if the run has finished and so cannot have changed."""
    document = _read_summary_file(run_directory)
    status = document["run"] if document else {}
    if status.get("status") != Status.FINISHED or "spend" not in status:
        status = read_status(run_directory)
    return RunSummary(
        id=status["id"],
        mode=status["mode"],
        created_at=status["created_at"],
        status=Status(status["status"]),
        outcome=status["outcome"],
        repository=status["repository"],
        target=status["target"],
        open_finding_count=status.get("open_findings"),
        call_count=status["spend"]["calls"],
        cost_usd=status["spend"]["cost_usd"],
        is_cost_complete=not status["spend"]["calls_without_cost"],
    )


def select_runs(
    context: ClientContext,
    run_directories: Iterable[RunDirectory],
    mode: str | None,
    status: str | None,
) -> list[RunDirectory]:
    """Return the runs of `mode` whose status or outcome is `status`. None matches every run."""
    if mode not in (None, CUSTOM_GRAPH_MODE):
        validate_mode_name(str(mode))
    selected = []
    for run_directory in run_directories:
        try:
            summary = read_run_summary(run_directory)
        except InvalidRequestError as error:
            context.send_warning(error)
            continue
        if mode in (None, summary.mode) and status in (None, summary.status, summary.outcome):
            selected.append(run_directory)
    return selected


def compute_statistics(run_directories: Sequence[RunDirectory]) -> Statistics:
    documents = list(filter(None, map(_read_summary_file, run_directories)))
    rows = (ModelStatistics(**row) for document in documents for row in document["models"])
    return Statistics(_sum_by_model(rows), len(documents), len(run_directories) - len(documents))


def _list_contributions(mode: AnyMode, run: Run[Any]) -> Iterator[ModelStatistics]:
    """Yield one row for each call that has ended, and one for each verified finding."""
    for attempt in run.list_attempts():
        if attempt.provider and attempt.ended_at is not None:
            yield ModelStatistics(
                attempt.provider,
                attempt.model,
                replies=0 if attempt.failure else 1,
                failures=1 if attempt.failure else 0,
                seconds=attempt.seconds or 0,
                tokens=(attempt.input_tokens or 0) + (attempt.output_tokens or 0),
                cost_usd=attempt.cost_usd or 0,
                calls_without_cost=int(attempt.cost_usd is None),
            )
    for role_name, is_confirmed in mode.list_verdicts(run):
        assignment = run.plan.role_assignments[role_name]
        yield ModelStatistics(
            assignment.provider,
            assignment.model,
            findings_judged=1,
            findings_confirmed=int(is_confirmed),
        )


def _sum_by_model(rows: Iterable[ModelStatistics]) -> list[ModelStatistics]:
    rows_by_model: dict[tuple[str, str], list[ModelStatistics]] = {}
    for row in rows:
        rows_by_model.setdefault((row.provider, row.model or ""), []).append(row)
    return [_sum_rows(rows_by_model[key]) for key in sorted(rows_by_model)]


def _sum_rows(rows: Sequence[ModelStatistics]) -> ModelStatistics:
    return ModelStatistics(
        rows[0].provider,
        rows[0].model,
        replies=sum(row.replies for row in rows),
        failures=sum(row.failures for row in rows),
        seconds=round(sum(row.seconds for row in rows), DECIMAL_PLACES),
        tokens=sum(row.tokens for row in rows),
        cost_usd=round(sum(row.cost_usd for row in rows), DECIMAL_PLACES),
        calls_without_cost=sum(row.calls_without_cost for row in rows),
        findings_judged=sum(row.findings_judged for row in rows),
        findings_confirmed=sum(row.findings_confirmed for row in rows),
    )


def _read_summary_file(run_directory: RunDirectory) -> dict[str, Any] | None:
    try:
        return dict(json.loads((run_directory.path / SUMMARY_FILE_NAME).read_bytes()))
    except FileNotFoundError, ValueError:  # The run has never stopped, or lost power as it did.
        return None
