"""Starts or continues the reviewer gate of a unit, and amends a unit's reservation."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, override

from relook.adapters.git.runner import find_repository_root
from relook.application.banner import announce_existing_run
from relook.application.cancellation import cancel_run
from relook.application.client_context import ClientContext
from relook.application.driving import drive_run
from relook.application.foreground_driver import DriverControl
from relook.application.intent import read_intent
from relook.application.options import AbsolutePath, DriverOptions, RunOptions, TextOrPath
from relook.application.questions import find_question, store_answer
from relook.application.relocation import relocate_run
from relook.application.run_index import find_run
from relook.application.run_request import RunRequest
from relook.application.staging import create_staging_directory
from relook.application.stored_run import open_run
from relook.engine.errors import InvalidRequestError
from relook.engine.jobs import Question
from relook.engine.run_directory import RunDirectory
from relook.engine.status import Status, read_status
from relook.engine.values import dump_fields
from relook.workflows.core.context import WORKSPACE_DIRECTORY_NAME
from relook.workflows.core.text import format_one_line
from relook.workflows.modes.gate.config import FIXER, GateConfig
from relook.workflows.modes.gate.follow_up import build_follow_up_config
from relook.workflows.modes.gate.mode import MODE
from relook.workflows.modes.gate.ownership import (
    find_granted_run,
    find_owning_run,
    validate_same_request,
)
from relook.workflows.modes.gate.packet import read_packet
from relook.workflows.modes.gate.repair_jobs import SubmittedRepair
from relook.workflows.modes.gate.reservation import ReservationStore
from relook.workflows.modes.gate.review_grant import ReviewGrant
from relook.workflows.modes.gate.validation import pin_candidate, validate_candidate, validate_unit


class GateOptions(RunOptions):
    candidate: str | None = None
    unit: str | None = None
    author: str | None = None
    base: str | None = None
    packet: AbsolutePath | None = None
    intent: AbsolutePath | None = None
    cadence: str | None = None
    boundary: str | None = None
    focus: tuple[str, ...] = ()
    plan: TextOrPath | None = None
    standards: tuple[TextOrPath, ...] = ()
    test_receipt: TextOrPath | None = None
    reviewer: str | None = None
    reviewer_model: str | None = None
    fixer: str | None = None
    fixer_model: str | None = None
    checks: tuple[str, ...] | None = None

    def get_packet_overrides(self) -> dict[str, object]:
        """Return the options that override keys of the packet file."""
        names = "candidate unit author cadence boundary focus plan standards test_receipt".split()
        return dump_fields(self, *names) | {"baseline": self.base}


class GateRequest(RunRequest[GateConfig, GateOptions]):
    """A unit gets one review. Once that is granted, a request can only follow up on it."""

    mode = MODE
    options_type = GateOptions

    def __init__(self, context: ClientContext, options: GateOptions, staging_path: Path) -> None:
        packet = read_packet(options.packet, options.get_packet_overrides())
        unit = validate_unit(packet)
        target = pin_candidate(staging_path, context.working_directory, packet)
        super().__init__(context, options, staging_path, target)
        if options.fixer_model and not self.selections[FIXER].provider:
            raise InvalidRequestError(
                "--fixer-model needs a --fixer; without one, you make the repair",
                code="missing-option",
            )
        reservation = ReservationStore(self.repository).read_reservation(unit)
        self.config = self.build_config(
            **packet.to_config_fields(context.working_directory),
            intent=read_intent(options.intent),
            unit=reservation.unit,
            amendments=reservation.amendments,
        )
        self._grant = reservation.grant
        self._owning_run: RunDirectory | None = None  # The run that has the grant.
        self._has_owning_run_moved = False
        if self._grant:
            self._follow_up_on_grant(self._grant)
        else:
            validate_candidate(self.config, packet.baseline)

    @override
    def get_overrides(self) -> Mapping[str, object]:
        """Exclude `author`, which here names who wrote the candidate, and not a provider."""
        return {name: value for name, value in super().get_overrides().items() if name != "author"}

    @override
    def prepare_run(self) -> RunDirectory:
        """Return the run that has the unit's grant, or else a new run."""
        grant, owning_run = self._grant, self._owning_run
        if not (grant and owning_run):
            return super().prepare_run()
        if self._has_owning_run_moved:
            self.validate_run_location()
            relocate_run(self.context, owning_run, self.repository)
        if read_status(owning_run)["status"] != Status.FINISHED:
            return self._continue_run(owning_run)
        is_superseded = grant.is_superseded_tree(self.config.target.head_tree)
        if is_superseded or self._has_other_rundir(owning_run):
            return super().prepare_run()
        self.context.send_note(
            f"Unit {self.config.unit} has had its review. This is the stored answer."
        )
        return owning_run

    @classmethod
    @override
    def prepare_answer(
        cls,
        context: ClientContext,
        run_directory: RunDirectory,
        question: Question[Any],
        answer: Any,
    ) -> object:
        """Validate the commit of a submitted repair, as calling the gate again with it would."""
        if not isinstance(answer, SubmittedRepair):
            return answer
        if not answer.commit:
            raise InvalidRequestError("the answer names no repair commit", code="invalid-answer")
        with open_run(run_directory) as (_, run):
            config: GateConfig = run.plan
        options = GateOptions(
            candidate=answer.commit,
            unit=config.unit,
            author=config.author,
            base=config.target.base,
            checks=answer.checks or None,
        )
        run_context = replace(context, working_directory=Path(config.target.root))
        with create_staging_directory(run_context) as staging_path:
            request = cls(run_context, options, staging_path)
            if not request._owning_run or request._owning_run.path != run_directory.path:
                raise InvalidRequestError(
                    f"run {run.id} does not have the review of unit {config.unit}; call the gate"
                    " again",
                    code="invalid-answer",
                )
            if not request.config.repair_commit:
                raise InvalidRequestError(
                    f"{answer.commit} has the same files as the reviewed commit; commit the repair",
                    code="invalid-answer",
                )
            return request._import_repair(run_directory)

    def _follow_up_on_grant(self, grant: ReviewGrant) -> None:
        """Find the run that has `grant`, and make `config` that of a run that reviews nothing."""
        self._owning_run = find_owning_run(grant, self.repository)
        if not self._owning_run:
            self._owning_run = find_granted_run(self.options.rundir, grant)
            self._has_owning_run_moved = True
        has_owning_run = self._owning_run is not None
        self.config = build_follow_up_config(grant, self.config, has_owning_run=has_owning_run)
        if (
            grant.result
            and grant.receipt
            and set(self.config.checks) - set(grant.receipt.closure_checks)
        ):
            self.context.send_note(
                "A stored answer runs nothing, so it does not cover a check added since."
            )

    def _continue_run(self, owning_run: RunDirectory) -> RunDirectory:
        """Continue an unfinished run. A waiting one gets the repair, or a fixer to make it."""
        if read_status(owning_run)["status"] != Status.WAITING:
            with open_run(owning_run) as (_, run):
                validate_same_request(run, self.config, self.selections, owning_run)
        elif self.config.repair_commit:
            with owning_run.acquire_lock():
                _submit_repair(owning_run, self._import_repair(owning_run))
        elif self.selections[FIXER].provider:
            # A run's role assignments are fixed, so adding a fixer needs a follow-up run.
            with owning_run.acquire_lock():
                follow_up_run = super().prepare_run()
                _release_waiting_run(self.context, owning_run)
            return follow_up_run
        if self.options.new or self._has_other_rundir(owning_run):
            self.notes.append("this run has the unit's one review, so no other is started")
        announce_existing_run(self.context, owning_run, self.notes)
        return owning_run

    def _import_repair(self, run_directory: RunDirectory) -> SubmittedRepair:
        """Copy the git objects of the repair into the run, and return the answer that names it."""
        self.workspace.create_standalone_copy(run_directory.path / WORKSPACE_DIRECTORY_NAME)
        return SubmittedRepair(commit=self.config.repair_commit, checks=self.config.checks)

    def _has_other_rundir(self, owning_run: RunDirectory) -> bool:
        return self.options.rundir is not None and self.options.rundir.resolve() != owning_run.path


REQUEST_TYPE = GateRequest


def has_waiting_unconfined_run(directory: Path, unit: str) -> bool:
    """Return whether a repair of `unit`, in the checkout at `directory`, would run unconfined."""
    if not (repository := find_repository_root(directory)):
        return False
    grant = ReservationStore(repository).read_reservation(unit).grant
    owning_run = find_owning_run(grant, repository) if grant else None
    if not owning_run or read_status(owning_run)["status"] != Status.WAITING:
        return False
    with open_run(owning_run) as (_, run):
        config: GateConfig = run.plan
    return config.unconfined


class AmendmentResult(NamedTuple):
    unit: str  # The unit that has been granted one more review.
    previous_run_id: str  # The run that had its last review.


def amend_unit(context: ClientContext, run_reference: str | None, reason: str) -> AmendmentResult:
    """Grant one more review to the unit of a gate run, and stop that run if it is unfinished."""
    if not (reason := format_one_line(reason)):
        raise InvalidRequestError("an amendment needs a reason; give --reason", code="empty-input")
    repository, unit, amendment_count = _find_unit(context, run_reference)
    reservations = ReservationStore(repository)
    grant = reservations.read_reservation(unit).grant
    owning_run = find_owning_run(grant, repository) if grant else None
    with owning_run.acquire_lock() if owning_run else nullcontext():
        previous_grant = reservations.amend_reservation(unit, amendment_count, reason)
        if owning_run:
            _release_waiting_run(context, owning_run)
    if owning_run and read_status(owning_run)["status"] == Status.INTERRUPTED:
        cancel_run(owning_run)  # Its workers may have outlived their driver.
    return AmendmentResult(unit, previous_grant.run_id)


def _find_unit(context: ClientContext, run_reference: str | None) -> tuple[Path, str, int]:
    """Return the repository and unit of a gate run, and the number of amendments before it."""
    try:
        run_directory = find_run(context, run_reference)
    except InvalidRequestError:
        # The run may have been deleted, but the reservation still has its id.
        repository = find_repository_root(context.working_directory)
        if not (repository and run_reference):
            raise
        reservations = ReservationStore(repository).list_reservations(run_reference.lower())
        if len(reservations) != 1:
            raise
        return repository, reservations[0].unit, len(reservations[0].amendments)
    with open_run(run_directory) as (mode, run):
        if mode is not MODE:
            raise InvalidRequestError(
                f"run {run.id} is a {mode.name} run; name a gate run to amend", code="wrong-mode"
            )
        config: GateConfig = run.plan
    return Path(config.target.root), config.unit, len(config.amendments)


def _submit_repair(run_directory: RunDirectory, repair: SubmittedRepair) -> None:
    question_id, _ = find_question(run_directory, SubmittedRepair)
    store_answer(run_directory, question_id, repair)


def _release_waiting_run(context: ClientContext, run_directory: RunDirectory) -> None:
    """Finish a run that waits for a repair that it will not get. The caller holds its lock."""
    if read_status(run_directory)["status"] == Status.WAITING:
        _submit_repair(run_directory, SubmittedRepair())
        run_context = replace(context, config_path=None)  # It keeps its own config file.
        drive_run(run_context, run_directory, DriverOptions(), DriverControl())
