"""Starts a run of `review`, or finds the one whose result still holds."""

from pathlib import Path
from typing import override

from pydantic import StrictBool, StrictInt

from relook.adapters.git.repository import Repository
from relook.adapters.git.target import Target, pin_change, pin_staged_change
from relook.application.client_context import ClientContext
from relook.application.intent import read_intent
from relook.application.multi_reviewer_request import MultiReviewerOptions, MultiReviewerRequest
from relook.application.options import AbsolutePath, CacheOptions
from relook.application.review_history import find_previous_review
from relook.application.stored_run import open_run
from relook.engine.errors import InvalidRequestError
from relook.engine.run_directory import RunDirectory
from relook.engine.status import Status, read_status
from relook.engine.values import replace_fields
from relook.workflows.core.context import JobContext
from relook.workflows.findings.model import Severity
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import list_findings
from relook.workflows.modes.review.config import ReviewRun, ReviewRunConfig
from relook.workflows.modes.review.earlier_findings import update_previous_review
from relook.workflows.modes.review.mode import MODE
lazy from relook.application.pull_requests import fetching


class ReviewOptions(MultiReviewerOptions, CacheOptions):
    ref: str | None = None
    base: str | None = None
    dirty: StrictBool = False
    staged: StrictBool = False
    pr: StrictInt | str | None = None  # The number or the URL of a pull request.
    intent: AbsolutePath | None = None
    fail_on: Severity = Severity.MAJOR


class ReviewRequest(MultiReviewerRequest[ReviewRunConfig, ReviewOptions]):
    mode = MODE
    options_type = ReviewOptions
    repeats_after_dismissal = True

    def __init__(self, context: ClientContext, options: ReviewOptions, staging_path: Path) -> None:
        pull_request = _pin_pull_request(context, options, staging_path)
        target = (
            pull_request.target if pull_request else _pin_target(context, options, staging_path)
        )
        super().__init__(context, options, staging_path, target)
        self.config = self.build_config(
            checks=(),
            setup=None,
            intent=read_intent(options.intent),
            fail_on=options.fail_on,
            reviewer_count=self.register_reviewers(),
            branch=_find_branch(target, options.ref),
        )
        if pull_request:
            self.config = pull_request.extend_config(self.config)

    @override
    def find_existing_run(self) -> RunDirectory | None:
        run_directory = super().find_existing_run()
        if not run_directory or self.options.rundir:
            return run_directory
        is_finished = read_status(run_directory)["status"] == Status.FINISHED
        with open_run(run_directory) as (_, run):
            if self.options.pr is not None and self._has_pull_request_changed(run.plan):
                return None
            return None if is_finished and self._is_outdated(run) else run_directory

    @override
    def create_run(self, config: ReviewRunConfig) -> RunDirectory:
        state_directory = self.context.state_directory
        if config.branch and (
            previous := find_previous_review(state_directory, self.repository, config.branch)
        ):
            context = JobContext(config, self.workspace.directory.parent, self.workspace, {})
            config = replace_fields(config, previous=update_previous_review(context, previous))
        return super().create_run(config)

    def _has_pull_request_changed(self, stored: ReviewRunConfig) -> bool:
        """Return whether it has another commit, or other dismissals in its replies."""
        has_same_head = stored.target.head == self.target.head
        return not (has_same_head and stored.dismissed_claims == self.config.dismissed_claims)

    def _is_outdated(self, run: ReviewRun) -> bool:
        """Return whether a new run may give another result than the finished `run`."""
        stored = run.plan
        latest = self.index.find_latest_entry(MODE.name)
        # Its comparison is obsolete, and a command without RUN would address the later review.
        if stored.cache_directory and latest and latest.run_id != run.id:
            return True
        if stored.target.head != self.target.head and list_findings(run, FindingStatus.INTENDED):
            return True  # The commit message that declared the intent may have changed.
        requested = MODE.assign_roles(self.config, self.selections, self.user_config.providers)
        if requested.provider_digest == stored.provider_digest:
            return False
        self.notes.append(f"the providers differ from those of run {run.id}")
        return True


REQUEST_TYPE = ReviewRequest


def _pin_pull_request(
    context: ClientContext, options: ReviewOptions, staging_path: Path
) -> fetching.PinnedPullRequest | None:
    if options.pr is None:
        return None
    if options.ref or options.base or options.dirty or options.staged:
        raise InvalidRequestError(
            "--pr names the whole change; omit REF, BASE, --dirty and --staged",
            code="conflicting-options",
        )
    return fetching.pin_pull_request(context, options.pr, staging_path)


def _pin_target(context: ClientContext, options: ReviewOptions, staging_path: Path) -> Target:
    directory = context.working_directory
    if not options.staged:
        return pin_change(staging_path, directory, options.ref, options.base, options.dirty)
    if options.dirty:
        raise InvalidRequestError(
            "--staged cannot be combined with --dirty, which includes the staged changes",
            code="conflicting-options",
        )
    return pin_staged_change(staging_path, directory, options.ref, options.base)


def _find_branch(target: Target, ref: str | None) -> str | None:
    """Return the name under which successive reviews are compared, if there is one."""
    if ref and ref != "HEAD":
        return ref.removeprefix("refs/heads/")
    return Repository(Path(target.root)).get_branch()
