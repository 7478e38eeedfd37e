"""Finds the files that readers did not review, and plans the readers of `resume --retry`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from relook.engine.failures import Failure
from relook.engine.values import replace_fields
from relook.workflows.modes.panel.config import PanelRun
from relook.workflows.modes.panel.reviewer import (
    RETRY_SEPARATOR,
    FindDefects,
    FindGaps,
    ReaderResult,
    plan_reader_jobs,
)
from relook.workflows.modes.panel.scope import PanelScope
from relook.workflows.review.coverage import find_unreviewed_files


class _IncompleteReader(NamedTuple):
    job: FindDefects
    completed_count: int  # The job and its retries.
    unreviewed_files: dict[str, str]


def collect_unreviewed_files(run: PanelRun, scope: PanelScope) -> dict[str, str]:
    """Return the reasons for each file that at least one of its readers has not reviewed."""
    reasons_by_path = defaultdict(list)
    for job, _, unreviewed_files in _iter_incomplete_readers(run, scope):
        span = f" of {job.partition.span_label}" if job.partition.span else ""
        for path, reason in unreviewed_files.items():
            reasons_by_path[path].append(f"reader {job.unit}{span}: {reason}")
    return scope.unreadable | {
        path: "; ".join(reasons) for path, reasons in reasons_by_path.items()
    }


def plan_reader_retries(run: PanelRun, scope: PanelScope) -> list[FindDefects]:
    """Repeat each incomplete reader as a new unit, since its earlier findings remain valid."""
    return [
        replace_fields(job, unit=f"{job.unit}{RETRY_SEPARATOR}{completed_count + 1}")
        for job, completed_count, _ in _iter_incomplete_readers(run, scope)
    ]


def _iter_incomplete_readers(run: PanelRun, scope: PanelScope) -> Iterator[_IncompleteReader]:
    results_by_unit: dict[str, list[ReaderResult | Failure]] = defaultdict(list)
    for job in run.jobs(FindDefects, all_states=True):
        original_unit = job.unit.partition(RETRY_SEPARATOR)[0]
        results_by_unit[original_unit].append(run.result(job))
    for job in plan_reader_jobs(run.plan, scope):
        if isinstance(job, FindGaps):
            continue
        results = results_by_unit[job.unit]
        if unreviewed_files := find_unreviewed_files(job.files, results):
            yield _IncompleteReader(job, len(results), unreviewed_files)
