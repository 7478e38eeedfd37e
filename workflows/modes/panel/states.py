"""The jobs of each state, and the conditions on the edges."""

from collections.abc import Sequence

from relook.engine.failures import Failure
from relook.engine.jobs import AnyJob
from relook.workflows.caching.cacheable_job import AnyCacheableJob
from relook.workflows.caching.lookup import create_lookup_jobs
from relook.workflows.core.text import format_count
from relook.workflows.modes.panel.config import SLOTS, PanelRun
from relook.workflows.modes.panel.planning import ComputeScope
from relook.workflows.modes.panel.probe import Probe, has_setup_failed, plan_preparation_jobs
from relook.workflows.modes.panel.results import SWEEP_JOB_TYPES, PanelResults
from relook.workflows.modes.panel.reviewer import FindGaps, plan_reader_jobs
from relook.workflows.modes.panel.unreviewed_files import plan_reader_retries
from relook.workflows.modes.panel.verifier import VERIFY_JOB_TYPES
from relook.workflows.review.coverage import describe_unreviewed_files


def create_scope_jobs(run: PanelRun) -> list[ComputeScope]:
    return [ComputeScope()]


def create_sweep_jobs(run: PanelRun) -> list[AnyJob]:
    readers = plan_reader_jobs(run.plan, PanelResults(run).scope)
    # A reused finding may still need a reproduction, which needs the setup but not the probe.
    needs_preparation = any(not job.reused for job in readers) or (readers and run.plan.setup)
    return [*(plan_preparation_jobs(run.plan) if needs_preparation else ()), *readers]


def create_retry_jobs(run: PanelRun) -> list[AnyJob]:
    """Return the jobs of the sweep that failed or that left a file unreviewed."""
    results = PanelResults(run)
    preparation_jobs = (
        plan_preparation_jobs(run.plan)
        if has_setup_failed(run)
        else results.list_failed_jobs(Probe)
    )
    return [
        *preparation_jobs,
        *plan_reader_retries(run, results.scope),
        *results.list_failed_jobs(FindGaps, *VERIFY_JOB_TYPES),
    ]


def has_retryable_jobs(run: PanelRun) -> bool:
    """Return whether a retry can progress, which it cannot for a file that no reader can read."""
    return bool(create_retry_jobs(run))


def create_cluster_jobs(run: PanelRun) -> Sequence[AnyJob]:
    results = PanelResults(run)
    return _reuse_summaries(run, results.filter_unanswered_jobs(results.plan_cluster_jobs()))


def create_description_jobs(run: PanelRun) -> Sequence[AnyJob]:
    results = PanelResults(run)
    return _reuse_summaries(run, results.filter_unanswered_jobs(results.plan_description_jobs()))


def _reuse_summaries(run: PanelRun, jobs: Sequence[AnyCacheableJob]) -> Sequence[AnyJob]:
    return create_lookup_jobs(jobs) if run.plan.cache_directory else jobs


def find_silent_slot(run: PanelRun) -> str | None:
    """Return a reason if every job of one slot failed."""
    jobs = [job for job_type in SWEEP_JOB_TYPES for job in run.jobs(job_type)]
    for slot in SLOTS:
        slot_jobs = [job for job in jobs if job.role_name == slot]
        if slot_jobs and all(isinstance(run.result(job), Failure) for job in slot_jobs):
            return (
                f"every job of {slot}, {run.plan.role_assignments[slot]}, failed, so no finding was"
                " verified independently; fix the cause and start a new run."
                f" It failed with {run.result(slot_jobs[0])}"
            )
    return None


def find_incomplete_review(run: PanelRun) -> str | None:
    results = PanelResults(run)
    if reason := describe_unreviewed_files(results.scope.unreadable):
        return reason
    if unreviewed_files := results.unreviewed_files:
        return f"Workers failed to read {format_count(len(unreviewed_files), 'file')}."
    return None


def find_failing_defects(run: PanelRun) -> str | None:
    """Return a reason if a new defect is at least as severe as `--fail-on`."""
    threshold = run.plan.fail_on
    if threshold and (defects := PanelResults(run).list_new_defects(threshold)):
        return f"--fail-on {threshold} is met by {format_count(len(defects), 'finding')}."
    return None
