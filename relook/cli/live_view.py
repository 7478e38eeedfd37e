"""The live progress view. It needs rich, so it is imported only on a terminal.

Every string reaches rich as `Text`, which rich never parses as markup.
"""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from rich.console import Console, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from relook.application.progress_snapshot import ProgressSnapshot
from relook.application.run_handle import RunHandle
from relook.application.run_status import WorkerStatus
from relook.cli.formatting import (
    format_budgets,
    format_progress_line,
    format_rate_limit,
    format_worker,
)
from relook.engine.budgets import GLOBAL_BUDGETS
from relook.engine.errors import InvalidRequestError, RelookError
from relook.engine.log import EventType, Listener
from relook.workflows.core.spend import format_spend
from relook.workflows.core.text import (
    escape_control_characters,
    format_count,
    format_duration,
    format_one_line,
)
from relook.workflows.findings.status import FindingStatus
from relook.workflows.reporting.model import ReportedFinding

FRAMES_PER_SECOND = 2
# The pause after reading the store, as a multiple of the time that took. It protects large runs.
READ_BACKOFF_FACTOR = 10
PROGRESS_BAR_WIDTH = 24
# With these limits, the view fits in 24 rows.
MAX_STATES_SHOWN = 2
MAX_WORKERS_SHOWN = 8
MAX_FINDINGS_SHOWN = 4
# The view itself shows the effect of these. Other events are printed above it.
EVENTS_SHOWN_IN_VIEW = (
    EventType.ATTEMPT_LAUNCHED,
    EventType.ATTEMPT_ADOPTED,
    EventType.JOB_COMPLETED,
)
GLOBAL_BUDGET_NAMES = frozenset(budget.name for budget in GLOBAL_BUDGETS)
HIDDEN_STATUSES = (FindingStatus.REFUTED, FindingStatus.DISMISSED)
SEVERITY_STYLES = frozendict(blocker="bold red", major="red", minor="yellow", nit="dim")

type Row = tuple[str, RenderableType]


@contextmanager
def open_live_view(run: RunHandle) -> Iterator[Listener]:
    """Show the view on stderr, and yield the listener that keeps it current."""
    console = Console(stderr=True, highlight=False)
    view = _ThrottledView(run)

    def handle_event(event: Mapping[str, Any]) -> None:
        view.is_stale = True
        if event["event"] not in EVENTS_SHOWN_IN_VIEW and (line := format_progress_line(event)):
            with suppress(OSError):  # A closed terminal must not stop a run.
                console.print(Text(escape_control_characters(line)))

    live = Live(
        console=console,
        get_renderable=view.render_frame,
        refresh_per_second=FRAMES_PER_SECOND,
        transient=True,
        redirect_stdout=False,
    )
    live.start(refresh=True)
    try:
        yield handle_event
    finally:
        with suppress(OSError):
            live.stop()


class _ThrottledView:
    """Renders frames, and reads the store again only after an event and a pause."""

    def __init__(self, run: RunHandle) -> None:
        self._run = run
        self._snapshot = run.get_progress()
        self._next_read_at = 0.0
        self.is_stale = True

    def render_frame(self) -> RenderableType:
        started_at = time.monotonic()
        if self.is_stale and started_at >= self._next_read_at:
            self.is_stale = False
            with suppress(RelookError):  # The driver reports any problem with the store.
                self._snapshot = self._run.get_progress()
            ended_at = time.monotonic()
            self._next_read_at = ended_at + READ_BACKOFF_FACTOR * (ended_at - started_at)
        return render_snapshot(self._snapshot, self._run, time.time())


def render_snapshot(snapshot: ProgressSnapshot, run: RunHandle, now: float) -> RenderableType:
    """Return the view of `snapshot` at the epoch time `now`."""
    grid = Table.grid(padding=(0, 1), expand=True)
    grid.add_column(style="dim", width=9)
    grid.add_column(ratio=1)
    grid.add_row()
    for label, content in _render_rows(snapshot, run, now):
        grid.add_row(label, content)
    return grid


def _render_rows(snapshot: ProgressSnapshot, run: RunHandle, now: float) -> Iterator[Row]:
    status = snapshot.status
    task = f" {status.mode}, {format_one_line(status.target)}"
    yield "run", _make_line((status.id, "bold"), task)
    yield "state", _render_states(snapshot)
    yield "progress", _render_progress_bar(snapshot, now)
    if status.workers:
        yield "workers", _render_workers(status.workers, run, now)
    for rate_limit in status.rate_limits:
        if rate_limit.until > now:
            text = f"{format_rate_limit(rate_limit)}, in {format_duration(rate_limit.until - now)}"
            yield "waiting", Text(text, "yellow")
    yield from _render_findings(snapshot.findings)
    # A mode's own budget matters once it is used. A global one has a limit only if the user set it.
    budgets = {
        name: budget
        for name, budget in status.budgets.items()
        if budget.spent or name in GLOBAL_BUDGET_NAMES
    }
    yield "budgets", Text(format_budgets(budgets) or "none used")
    yield "spend", Text(format_spend(status.spend))


def _render_states(snapshot: ProgressSnapshot) -> Text:
    *previous_states, current_state = snapshot.visited_states or ["starting"]
    if len(previous_states) > MAX_STATES_SHOWN:
        previous_states = ["...", *previous_states[-MAX_STATES_SHOWN:]]
    return Text.assemble(
        ("".join(f"{state} > " for state in previous_states), "green"),
        (f"[{current_state}]", "bold cyan"),
        (f" > {' | '.join(snapshot.next_states)}" if snapshot.next_states else "", "dim"),
    )


def _render_progress_bar(snapshot: ProgressSnapshot, now: float) -> Text:
    filled_width = PROGRESS_BAR_WIDTH * snapshot.completed_job_count // max(1, snapshot.job_count)
    remaining_seconds = snapshot.estimate_remaining_seconds(now)
    return _make_line(
        ("#" * filled_width, "cyan"),
        ("-" * (PROGRESS_BAR_WIDTH - filled_width), "dim"),
        f" {snapshot.completed_job_count:,} of {format_count(snapshot.job_count, 'job')}",
        f", about {format_duration(remaining_seconds)} left" if remaining_seconds else "",
    )


def _render_workers(workers: Sequence[WorkerStatus], run: RunHandle, now: float) -> Table:
    table = Table.grid(padding=(0, 2), expand=True)
    table.add_column(ratio=1)
    table.add_column(justify="right")
    table.add_column(style="dim")
    for worker in sorted(workers, key=lambda worker: worker.started_at)[:MAX_WORKERS_SHOWN]:
        table.add_row(
            _make_line(format_worker(worker.label, worker.provider, worker.host)),
            format_duration(now - worker.started_at),
            _describe_activity(worker, run),
        )
    if len(workers) > MAX_WORKERS_SHOWN:
        table.add_row(f"and {len(workers) - MAX_WORKERS_SHOWN:,} more")
    return table


def _describe_activity(worker: WorkerStatus, run: RunHandle) -> str:
    if worker.host:  # Its output arrives when it ends.
        return ""
    try:
        idle_seconds = run.get_attempt_log(worker.attempt_id).get_idle_seconds()
    except InvalidRequestError:  # The attempt has no directory yet.
        idle_seconds = None
    return "no output yet" if idle_seconds is None else f"wrote {format_duration(idle_seconds)} ago"


def _render_findings(findings: Sequence[ReportedFinding]) -> Iterator[Row]:
    status_counts = Counter(finding.status for finding in findings).most_common()
    totals = ", ".join(f"{count:,} {status}" for status, count in status_counts)
    yield "findings", _make_line(totals or "none so far")
    visible_findings = [finding for finding in findings if finding.status not in HIDDEN_STATUSES]
    visible_findings.sort(key=lambda finding: finding.severity.rank)
    for finding in visible_findings[:MAX_FINDINGS_SHOWN]:
        text = format_one_line(f"{finding.source_location} {finding.consequence}")
        yield "", _make_line((f"{finding.severity:8}", SEVERITY_STYLES[finding.severity]), text)


def _make_line(*parts: str | tuple[str, str]) -> Text:
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")
