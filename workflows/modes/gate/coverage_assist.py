"""Coverage assist: a program, declared in the packet, that lists the rules for each file."""

import shlex
from collections.abc import Sequence
from itertools import batched
from typing import Literal, override

from pydantic import ValidationError

from relook.adapters.executors.messages import CHECKOUT_TREE, CommandRequest, CommandResponse
from relook.adapters.providers.replies import parse_last_json_object
from relook.engine.failures import Failure, Kind
from relook.engine.jobs import Attempt, AttemptJob
from relook.engine.values import Value
from relook.workflows.core.context import JobContext
from relook.workflows.core.input_files import MAX_FILE_BYTES
from relook.workflows.core.replies import ReplyModel, describe_validation_error
from relook.workflows.core.text import format_one_line
from relook.workflows.modes.gate.config import GateConfig, GateRun
from relook.workflows.modes.gate.receipt import CoverageAssistResult

MAX_PATHS_PER_CALL = 200  # Keeps the command line short.
MAX_OUTPUT_TAIL_LENGTH = 300
TIMEOUT_SECONDS = 120


class PreviewFile(ReplyModel):
    path: str
    exclude_reason: str | None = None
    reason: str | None = None


class PreviewOutput(ReplyModel):
    """The output of `delegate preview`."""

    schema_version: Literal["1", 1]
    reviewable_files: tuple[PreviewFile, ...] | None  # A Go program writes an empty list as null.
    excluded_files: tuple[PreviewFile, ...] | None = None


class RuleGroup(ReplyModel):
    files: tuple[str, ...]
    rule: str


class RuleOutput(ReplyModel):
    """The output of `delegate rule`."""

    groups: tuple[RuleGroup, ...] | None


class AssistFailure(Value):
    reason: str


AssistOutput = PreviewOutput | RuleOutput | AssistFailure


class CoverageAdvice(Value):
    """What the reviewer is told. The field names are keys of its task."""

    rules: tuple[RuleGroup, ...] = ()
    excluded: dict[str, str] = {}  # Path to reason.

    def restrict_to_files(self, paths: Sequence[str]) -> CoverageAdvice:
        """Return the rules and exclusions that apply to `paths`."""
        rules = []
        for group in self.rules:
            if matching_paths := tuple(path for path in paths if path in group.files):
                rules.append(RuleGroup(files=matching_paths, rule=group.rule))
        excluded = {path: self.excluded[path] for path in paths if path in self.excluded}
        return CoverageAdvice(rules=tuple(rules), excluded=excluded)


class RunCoverageAssist(
    AttemptJob[JobContext[GateConfig], CommandRequest, CommandResponse, AssistOutput],
    name="gate.assist",
):
    """Requests the rules for `paths`. Without `paths`, it requests the preview that lists them."""

    paths: tuple[str, ...] = ()

    @property
    @override
    def label(self) -> str:
        return f"coverage assist: {'rules' if self.paths else 'preview'}"

    @property
    @override
    def concurrency_group(self) -> str:
        return CHECKOUT_TREE

    @override
    def build_request(self, context: JobContext[GateConfig], attempt: Attempt) -> CommandRequest:
        return CommandRequest(
            commit=context.config.target.head,
            command=shlex.join(self._build_argv(context.config)),
            timeout_seconds=TIMEOUT_SECONDS,
            max_output_bytes=MAX_FILE_BYTES,
        )

    @override
    def handle_response(
        self, context: JobContext[GateConfig], attempt: Attempt, response: CommandResponse
    ) -> AssistOutput:
        if failure := response.failure:
            should_retry = response.was_killed and not attempt.is_last
            if should_retry or failure.kind in (Kind.INTERRUPTED, Kind.STORAGE):
                raise failure.to_failure()
            output_tail = response.stdout[-MAX_OUTPUT_TAIL_LENGTH:]
            reason = format_one_line(f"{failure.detail}: {output_tail}").rstrip(":")
            return AssistFailure(reason=reason)
        output_type = RuleOutput if self.paths else PreviewOutput
        try:
            return output_type.model_validate(parse_last_json_object(response.stdout))
        except Failure:
            return AssistFailure(reason="it printed no complete JSON object")
        except ValidationError as error:
            first_error = describe_validation_error(error)[0]
            return AssistFailure(reason=f"its output is not in the expected format ({first_error})")

    @override
    def then(self, result: AssistOutput) -> list[RunCoverageAssist]:
        if not isinstance(result, PreviewOutput):
            return []
        paths = [file.path for file in result.reviewable_files or () if file.path.isprintable()]
        batches = batched(paths, MAX_PATHS_PER_CALL, strict=False)
        return [RunCoverageAssist(paths=batch) for batch in batches]

    def _build_argv(self, config: GateConfig) -> list[str]:
        assist = config.coverage_assist
        assert assist
        subcommand = "rule" if self.paths else "preview"
        argv = [*assist.command, "delegate", subcommand, "--format", "json"]
        if assist.rule:
            argv += ["--rule", assist.rule]
        if self.paths:
            # A path that starts with a hyphen would be parsed as an option.
            return argv + [f"./{path}" if path.startswith("-") else path for path in self.paths]
        argv += ["--from", config.target.base, "--to", config.target.head]
        for pattern in assist.exclude:
            argv += ["--exclude", pattern]
        return argv


def create_assist_jobs(run: GateRun) -> list[RunCoverageAssist]:
    assist = run.plan.coverage_assist
    return [RunCoverageAssist()] if assist and assist.available else []


def find_missing_required_assist(run: GateRun) -> str | None:
    assist = run.plan.coverage_assist
    if not assist or not assist.required:
        return None
    reason = get_assist_result(run).detail
    return reason and f"coverage assist is required: {reason}"


def get_assist_result(run: GateRun) -> CoverageAssistResult:
    """Return the status of coverage assist. It is UNAVAILABLE if any of its calls failed."""
    if not (assist := run.plan.coverage_assist):
        return CoverageAssistResult()
    outputs = run.list_results(RunCoverageAssist, all_states=True)
    reasons = [output.reason for output in outputs if isinstance(output, AssistFailure)]
    if not outputs:
        reasons = ["it has not run" if assist.available else "the packet declares it unavailable"]
    if reasons:
        return CoverageAssistResult(
            status="UNAVAILABLE", gap="typed_capability_gap", detail=reasons[0]
        )
    excluded = {
        file.path: file.exclude_reason or file.reason or "unstated"
        for output in outputs
        if isinstance(output, PreviewOutput)
        for file in output.excluded_files or ()
    }
    return CoverageAssistResult(status="READY", excluded=excluded)


def get_coverage_advice(run: GateRun) -> CoverageAdvice:
    """Return all of the advice or none, since a reviewer would take partial advice as complete."""
    result = get_assist_result(run)
    if result.status != "READY":
        return CoverageAdvice()
    rules = tuple(
        group
        for output in run.list_results(RunCoverageAssist, all_states=True)
        if isinstance(output, RuleOutput)
        for group in output.groups or ()
    )
    return CoverageAdvice(rules=rules, excluded=result.excluded)
