"""Starts a run of review-and-fix, and answers its triage question."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, override

from pydantic import StrictBool

from relook.adapters.git.target import pin_change
from relook.application.client_context import ClientContext
from relook.application.dismissing import save_dismissals, share_dismissals
from relook.application.inherited_findings import read_source_run
from relook.application.intent import read_intent
from relook.application.options import AbsolutePath, CacheOptions, TextOrPath
from relook.application.questions import find_question
from relook.application.run_request import RunRequest
from relook.engine.errors import InvalidRequestError
from relook.engine.jobs import Question
from relook.engine.run_directory import RunDirectory
from relook.workflows.findings.model import Severity
from relook.workflows.modes.fix.config import PARALLEL_BATCH_SIZE, FixConfig
from relook.workflows.modes.fix.inherit import inherit_findings, make_empty_target
from relook.workflows.modes.fix.mode import MODE
from relook.workflows.modes.fix.triage import TriageDecision, TriageQuestion


class FixOptions(CacheOptions):
    ref: str | None = None
    base: str | None = None
    dirty: StrictBool = False
    from_run: TextOrPath | None = None  # The flag is `--from`.
    findings: tuple[str, ...] = ()
    reviewer: str | None = None
    reviewer_model: str | None = None
    fixer: str | None = None
    fixer_model: str | None = None
    checks: tuple[str, ...] | None = None
    no_dod: StrictBool = False
    intent: AbsolutePath | None = None
    broad: StrictBool | None = None
    sequential: StrictBool = False
    min_severity: Severity | None = None


class FixRequest(RunRequest[FixConfig, FixOptions]):
    mode = MODE
    options_type = FixOptions
    repeats_after_dismissal = True

    def __init__(self, context: ClientContext, options: FixOptions, staging_path: Path) -> None:
        _validate_options(options)
        requirements = read_intent(options.intent)
        source = None
        if options.from_run is not None:
            source = read_source_run(context, options.from_run, options.findings)
        base = "HEAD" if source else options.base
        directory = context.working_directory
        target = pin_change(staging_path, directory, options.ref, base, options.dirty)
        if source:
            target = make_empty_target(target, source.id)
        super().__init__(context, options, staging_path, target)
        review_config = self.repository_config.parse_review_config()
        self.config = self.build_config(
            ref=options.ref or "HEAD",
            inherited=inherit_findings(self.workspace, target, source) if source else (),
            intent=requirements,
            intent_command=review_config.intent.command if review_config.intent else None,
            broad=review_config.gate is not None if options.broad is None else options.broad,
            max_batch_size=1 if options.sequential else PARALLEL_BATCH_SIZE,
            min_severity=options.min_severity,
        )

    @override
    def get_overrides(self) -> Mapping[str, object]:
        overrides = super().get_overrides()
        return {**overrides, "checks": ()} if self.options.no_dod else overrides

    @classmethod
    @override
    def prepare_answer(
        cls,
        context: ClientContext,
        run_directory: RunDirectory,
        question: Question[Any],
        answer: Any,
    ) -> object:
        """Reject findings that the action does not apply to, and save dismissals for later runs."""
        if not (isinstance(question, TriageQuestion) and isinstance(answer, TriageDecision)):
            return answer
        if not answer.findings:
            raise InvalidRequestError("the answer names no finding", code="invalid-answer")
        decision = question.make_decision(answer.action, answer.findings, answer.reason)
        if decision.action == "dismiss":
            save_dismissals(context, run_directory, decision.findings, decision.reason)
        return decision

    @classmethod
    @override
    def build_dismissal_answer(
        cls,
        context: ClientContext,
        run_directory: RunDirectory,
        finding_ids: Sequence[str],
        reason: str,
        *,
        share: bool,
    ) -> object:
        answer = build_triage_answer(run_directory, "dismiss", finding_ids, reason)
        if share:
            share_dismissals(context, run_directory, answer.findings, reason)
        return answer


REQUEST_TYPE = FixRequest


def build_triage_answer(
    run_directory: RunDirectory,
    action: Literal["dismiss", "unpark"],
    finding_ids: Sequence[str],
    reason: str,
) -> TriageDecision:
    """Return the answer to the run's triage question. No `finding_ids` means every finding."""
    _, question = find_question(run_directory, TriageDecision)
    assert isinstance(question, TriageQuestion)
    return question.make_decision(action, finding_ids, reason)


def _validate_options(options: FixOptions) -> None:
    if options.no_dod and options.checks:
        raise InvalidRequestError(
            "--no-checks (--no-dod) cannot be combined with --check",
            code="conflicting-options",
        )
    if options.from_run is None and options.findings:
        raise InvalidRequestError(
            "--finding names a finding of another run; add --from RUN", code="missing-option"
        )
    if options.from_run is not None and options.ref:
        raise InvalidRequestError(
            "--from fixes your current branch, so it takes no REF; switch to that branch",
            code="conflicting-options",
        )
