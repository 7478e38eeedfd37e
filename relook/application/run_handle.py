"""`RunHandle`, through which a program observes and controls one run."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, override

from relook.application.client_context import ClientContext
from relook.application.run_status import TERMINAL_STATUSES, RunStatus, read_run_status
from relook.application.run_summary import RunSummary, read_run_summary
from relook.engine.errors import InvalidRequestError, RelookError
from relook.engine.run_directory import RunDirectory
from relook.engine.status import Status, read_status
lazy from relook.application import (
    banner,
    cancellation,
    changes,
    detached_driver,
    dismissing,
    driving,
    finalization,
    questions,
    resolution,
    retrying,
    run_logs,
    stored_run,
)
lazy from relook.application.foreground_driver import DriverControl, ForegroundDriver
lazy from relook.application.modes import fix, load_request_type
lazy from relook.application.options import DriverOptions, parse_options
lazy from relook.application.progress_snapshot import ProgressSnapshot, read_progress_snapshot
lazy from relook.application.pull_requests import posting
lazy from relook.application.relocation import relocate_if_moved
lazy from relook.workflows.core.approval import ApprovalDecision
lazy from relook.workflows.reporting.formats import FORMATS
lazy from relook.workflows.reporting.model import Report

POLL_INTERVAL_SECONDS = 0.05


class WaitTimeoutError(RelookError):
    """A run did not stop within the timeout. It continues."""


class RunHandle:
    """A reference to a stored run, from `Client.start_run`, `get_run` or `list_runs`.

    It holds no lock or connection, so any thread may use it. A method that only reads never waits
    for the driver. One that writes raises `InvalidRequestError` with the code `run-locked` while
    the run has a driver, except for `drain_workers` and `cancel_run`.

    A method that continues the run starts a detached driver process, and returns once that has
    taken the run. Given `foreground`, it drives the run in the calling thread until it stops.
    """

    def __init__(self, context: ClientContext, run_directory: RunDirectory) -> None:
        self.path = run_directory.path
        self.drain_file = run_directory.drain_file
        # The process that this handle started most recently, if any.
        self.detached_driver: detached_driver.DetachedDriver | None = None
        self._context = context
        self._directory = run_directory
        # The report that a foreground driver wrote, with the status for which it is valid.
        self._cached_report: tuple[dict[str, Any], Report] | None = None

    @override
    def __repr__(self) -> str:
        return f"RunHandle({str(self.path)!r})"

    @cached_property
    def id(self) -> str:
        return self.get_summary().id

    def get_reference(self) -> str:
        """Return the name by which `Client.get_run` finds this run: its id, or a copy's path."""
        is_indexed = self._context.state_directory.get_run_directory(self.id).path == self.path
        return self.id if is_indexed else str(self.path)

    # Reading

    def get_status(self) -> RunStatus:
        return read_run_status(self._directory)

    def get_summary(self) -> RunSummary:
        """Return part of the status. For a finished run, this is faster than `get_status`."""
        return read_run_summary(self._directory)

    def get_progress(self) -> ProgressSnapshot:
        """Return the status, with the current state's job counts and the findings so far."""
        return read_progress_snapshot(self._directory)

    def has_driver(self) -> bool:
        return self._directory.has_driver()

    def wait_for_result(self, timeout_seconds: float | None = None) -> RunStatus:
        """Wait until the run has no driver, and return its status.

        The run may then be finished, refused, waiting for an answer, stopped or interrupted.
        Raises `WaitTimeoutError` after `timeout_seconds`.
        """
        started_at = time.monotonic()
        while True:
            is_starting = self.detached_driver and self.detached_driver.is_alive()
            if not (is_starting or self.has_driver()):
                status = self.get_status()
                if status.status != Status.RUNNING:
                    return status
            if timeout_seconds is not None and time.monotonic() - started_at >= timeout_seconds:
                raise WaitTimeoutError(
                    f"run {self.id} is still running after {timeout_seconds:g} s",
                    code="wait-timeout",
                )
            time.sleep(POLL_INTERVAL_SECONDS)

    def get_report(self) -> Report:
        """Return the report, which is partial if the run has not finished."""
        if self._cached_report:
            status, report = self._cached_report
            if status == read_status(self._directory):
                return report
        return stored_run.read_report(self._directory)[0]

    def render_report(self, format_name: str = "md") -> str:
        """Return the report as text. `format_name` is `md`, `json`, `html` or `sarif`."""
        if format_name not in FORMATS:
            raise InvalidRequestError(
                f"there is no report format {format_name!r}; the formats are {', '.join(FORMATS)}",
                code="unknown-format",
            )
        return stored_run.render_run_report(self._directory, format_name)

    def get_diff(self, *, stat: bool = False) -> bytes:
        """Return the run's changes as a patch, or with `stat` as a diffstat. Empty if none."""
        return changes.read_diff(self._directory, stat=stat)

    def read_events(
        self, *, follow: bool = False, skip_existing: bool = False
    ) -> Iterator[dict[str, Any]]:
        """Return the events that `relook logs --json` prints.

        With `follow`, the iterator continues until the run has no driver. With `skip_existing`, it
        omits the events from before this call.
        """
        return run_logs.read_events(self._directory, follow=follow, skip_existing=skip_existing)

    def get_attempt_log(self, attempt_id: str) -> run_logs.AttemptLog:
        """Return the prompt and output of the attempt with that id or unique id prefix."""
        return run_logs.find_attempt_log(self._directory, attempt_id)

    def list_questions(self) -> list[questions.PendingQuestion]:
        """Return the questions that the run has asked and that have no answer."""
        return questions.list_pending_questions(self._directory)

    def can_retry(self) -> bool:
        """Return whether `resume_run(retry=True)` would reopen this finished run."""
        with stored_run.open_run(self._directory) as (_, run):
            return retrying.can_reopen_run(self.path, run)

    # Continuing

    def resume_run(
        self,
        *,
        budgets: Mapping[str, float] = frozendict(),
        workers: int | None = None,
        retry: bool = False,
        announce: bool = True,
        foreground: ForegroundDriver | None = None,
    ) -> None:
        """Continue the run from where it stopped, and remove its drain file.

        `budgets` has new limits by name, and `workers` is the number of concurrent workers.
        `retry` reopens a run that finished with work undone; any other finished run stays as it is.
        Without `announce`, there is no banner, and an existing drain file takes effect.
        """
        values = {"budgets": budgets, "workers": workers}
        options = parse_options(DriverOptions, values, self._context.working_directory)
        relocate_if_moved(self._context, self._directory)
        if self.get_status().status in TERMINAL_STATUSES:
            if retry:
                with self._directory.acquire_lock():
                    finalization.reopen_run(self._directory)
            elif budgets:
                raise InvalidRequestError(
                    "the run has finished, so a budget would have no effect;"
                    " add --retry to reopen it",
                    code="run-already-over",
                )
        if announce:
            banner.announce_existing_run(self._context, self._directory)
        self._start_driver(options, foreground)

    def _start_driver(self, options: DriverOptions, foreground: ForegroundDriver | None) -> None:
        """Drive the run as it is stored, with no banner. `Client.start_run` also calls this."""
        if foreground:
            self._drive_in_foreground(options, foreground)
        else:
            self.detached_driver = detached_driver.start_detached_driver(
                self._context, self._directory, options
            )

    def answer_question(
        self,
        answer: object,
        *,
        question_id: str | None = None,
        foreground: ForegroundDriver | None = None,
    ) -> None:
        """Answer the question with `question_id`, or else the first one, and continue the run.

        `answer` must match the question's `answer_schema`:

        - an approval takes `{"approved": False, "reason": "..."}`;
        - the triage of `fix` takes `{"action": "dismiss", "findings": ["F1"], "reason": "..."}`,
          or the action `unpark`;
        - the gate's request for a repair takes `{"commit": "HEAD", "checks": ["..."]}`.

        Raises `InvalidRequestError` with the code `question-not-pending` or `invalid-answer`.
        """
        relocate_if_moved(self._context, self._directory)
        with self._directory.acquire_lock():
            self._store_answer(answer, question_id)
        banner.announce_existing_run(self._context, self._directory)
        self._start_driver(DriverOptions(), foreground)

    def approve_request(self, *, foreground: ForegroundDriver | None = None) -> None:
        """Approve what the run is waiting on, and continue it."""
        self.answer_question(ApprovalDecision(approved=True), foreground=foreground)

    def reject_request(self, reason: str, *, foreground: ForegroundDriver | None = None) -> None:
        """Reject what the run is waiting on, and continue it. The worker is given `reason`."""
        self.answer_question(ApprovalDecision(approved=False, reason=reason), foreground=foreground)

    def dismiss_findings(
        self,
        finding_ids: Sequence[str] | None,
        reason: str = "",
        *,
        share: bool = False,
        foreground: ForegroundDriver | None = None,
    ) -> None:
        """Dismiss findings in this run and in later ones. None means every open finding.

        A finished run has its report updated, and a waiting `fix` run continues. With `share`, the
        dismissals are also written to `.relook/dismissed.toml` in the checkout.
        """
        selected_ids = _normalize_finding_ids(finding_ids)
        relocate_if_moved(self._context, self._directory)
        status = self.get_status()
        if status.status == Status.FINISHED:
            dismissing.dismiss_in_finished_run(
                self._context, self._directory, selected_ids, reason, share=share
            )
            return
        answer = load_request_type(status.mode).build_dismissal_answer(
            self._context, self._directory, selected_ids, reason, share=share
        )
        self.answer_question(answer, foreground=foreground)

    def unpark_findings(
        self,
        finding_ids: Sequence[str] | None,
        reason: str = "",
        *,
        foreground: ForegroundDriver | None = None,
    ) -> None:
        """Give parked findings to the fixer again, and continue the run. None means all of them."""
        selected_ids = _normalize_finding_ids(finding_ids)
        answer = fix.build_triage_answer(self._directory, "unpark", selected_ids, reason)
        self.answer_question(answer, foreground=foreground)

    # Stopping

    def drain_workers(self) -> None:
        """Make the driver launch no more workers, and stop when the running ones have finished."""
        self.drain_file.touch()

    def cancel_run(self) -> None:
        """End the running workers, and return once none is alive. The run can be resumed."""
        cancellation.cancel_run(self._directory)

    # Other changes

    def apply_changes(self) -> str:
        """Apply the run's commits to the checkout, and return a description of what was done.

        The user's git hooks and signing apply. On a conflict, nothing is changed.
        """
        relocate_if_moved(self._context, self._directory)
        return changes.apply_changes(self._context, self._directory)

    def post_comments(self, pr: int | str) -> posting.PostingResult:
        """Bring the comments on the pull request with the number or URL `pr` up to date.

        This is idempotent, so call it again after any failure.
        """
        return posting.post_run_report(self._context, self.render_report("json"), pr)

    def resolve_attempt(
        self,
        unit: str,
        attempt: str,
        *,
        reason: str,
        retry: bool = False,
        fail: bool = False,
        stopped_confirmed: bool = False,
    ) -> None:
        """End a panel's attempt that has no recorded end. `attempt` is its id, or a0, a1, ...

        Pass `retry` to run `unit` again without charging a retry, or `fail` to mark it as failed.
        `stopped_confirmed` states that the attempt's worker is not running.
        """
        if retry == fail:
            raise InvalidRequestError("give either --retry or --fail", code="conflicting-options")
        resolution.resolve_attempt(
            self._directory,
            unit,
            attempt,
            fail=fail,
            reason=reason,
            stopped_confirmed=stopped_confirmed,
        )

    def resolve_unit(
        self,
        unit: str,
        *,
        reason: str,
        grant_launches: int | None = None,
        fail: bool = False,
        stopped_confirmed: bool = False,
    ) -> None:
        """Allow a panel `grant_launches` more launches, or with `fail` mark `unit` as failed."""
        if grant_launches is not None and grant_launches < 1:
            raise InvalidRequestError(
                f"grant_launches must be 1 or more, not {grant_launches}", code="invalid-option"
            )
        if bool(grant_launches) == fail:
            raise InvalidRequestError(
                "give either --grant-launches N or --fail", code="conflicting-options"
            )
        resolution.resolve_unit(
            self._directory,
            unit,
            grant_launches=grant_launches,
            reason=reason,
            stopped_confirmed=stopped_confirmed,
        )

    def _drive_in_foreground(self, options: DriverOptions, foreground: ForegroundDriver) -> None:
        with self._directory.acquire_lock():
            while True:
                control = DriverControl()
                with foreground.observe_session(self.path, control) as listener:
                    report = driving.drive_run(
                        self._context, self._directory, options, control, listener
                    )
                if not self._request_answer(foreground):
                    break
            self._cached_report = (read_status(self._directory), report) if report else None

    def _request_answer(self, foreground: ForegroundDriver) -> bool:
        """Return whether the run is waiting and `foreground` has answered its question."""
        if not foreground.on_question or self.get_status().status != Status.WAITING:
            return False
        question = self.list_questions()[0]
        if (answer := foreground.on_question(question)) is None:
            return False
        self._store_answer(answer, question.id)
        return True

    def _store_answer(self, answer: object, question_id: str | None) -> None:
        question_id, question = questions.find_question(self._directory, type(answer), question_id)
        result = load_request_type(self.get_status().mode).prepare_answer(
            self._context, self._directory, question, questions.parse_answer(question, answer)
        )
        questions.store_answer(self._directory, question_id, result)


def _normalize_finding_ids(finding_ids: Sequence[str] | None) -> list[str]:
    """Return the ids in upper case. The result is empty, which selects all, only for None."""
    if finding_ids is None:
        return []
    if isinstance(finding_ids, str) or not finding_ids:
        raise InvalidRequestError(
            f"finding_ids must be a non-empty list, or None for all, not {finding_ids!r}",
            code="invalid-option",
        )
    return [finding_id.upper() for finding_id in finding_ids]
