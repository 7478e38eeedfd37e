"""The jobs of `relook review`, each bound to one case."""

from collections.abc import Sequence
from typing import override

from relook.adapters.executors.messages import AgentRequest, AgentResponse
from relook.engine.failures import DEFAULT_RECOVERY_ACTIONS, Kind, RecoveryAction
from relook.engine.jobs import Attempt
from relook.engine.values import replace_fields
from relook.workflows.core.context import AnyContext, JobContext
from relook.workflows.modes.eval.config import EvalRunConfig
from relook.workflows.review.change_review import ChangeReviewResult, ReviewPartition
from relook.workflows.review.scheduling import ScheduleReviews
from relook.workflows.review.scope import Scope
from relook.workflows.review.verifier import VerificationResult, VerifyFindings


def create_case_context(context: AnyContext, case_index: int) -> AnyContext:
    """Return the context that a run of `review` would have for the change of one case."""
    config: EvalRunConfig = context.config
    case, workspace = config.cases[case_index], context.workspace
    target = replace_fields(
        config.target,
        kind="commits",
        base=case.base,
        head=case.head,
        base_tree=workspace.get_tree_id(case.base),
        head_tree=workspace.get_tree_id(case.head),
    )
    case_config = replace_fields(
        config, target=target, intent=case.intent, rules=case.rules, exclude=case.exclude
    )
    return JobContext(case_config, context.run_path, workspace, context.providers)


def isolate_request(request: AgentRequest) -> AgentRequest:
    """Keep the worker from the user's checkout and other cases' trees, which have the fix."""
    return replace_fields(request, is_blind=True, needs_private_tree=True)


def select_recovery_action(kind: Kind) -> RecoveryAction:
    """A case that a model cannot do, as when it exceeds the context, fails without a stop."""
    return RecoveryAction.GIVE_UP if kind == Kind.BLOCKED else DEFAULT_RECOVERY_ACTIONS[kind]


class ReviewCase(ReviewPartition, name="eval.review"):
    case_index: int

    @property
    @override
    def label(self) -> str:
        return f"case {self.case_index + 1}: {super().label}"

    @property
    @override
    def priority(self) -> float:
        """Follow the order of the cases, so that a spent budget leaves the first ones complete."""
        return -self.case_index

    @override
    def get_recovery_action(self, kind: Kind) -> RecoveryAction:
        return select_recovery_action(kind)

    @override
    def build_request(self, context: AnyContext, attempt: Attempt) -> AgentRequest:
        case_context = create_case_context(context, self.case_index)
        return isolate_request(super().build_request(case_context, attempt))

    @override
    def handle_response(
        self, context: AnyContext, attempt: Attempt, response: AgentResponse
    ) -> ChangeReviewResult:
        case_context = create_case_context(context, self.case_index)
        return super().handle_response(case_context, attempt, response)


class ScheduleCase(ScheduleReviews, name="eval.schedule"):
    case_index: int

    @property
    @override
    def label(self) -> str:
        return f"case {self.case_index + 1}: {super().label}"

    @override
    def perform(self, context: AnyContext) -> Scope:
        return super().perform(create_case_context(context, self.case_index))

    @override
    def then(self, result: Scope) -> Sequence[ReviewCase]:
        return [ReviewCase(**dict(job), case_index=self.case_index) for job in super().then(result)]


class VerifyCase(VerifyFindings, name="eval.verify"):
    case_index: int
    reviewer_role: str  # The role that raised the findings, to which the call's cost is charged.

    @property
    @override
    def label(self) -> str:
        return f"case {self.case_index + 1}: {super().label}"

    @override
    def get_recovery_action(self, kind: Kind) -> RecoveryAction:
        return select_recovery_action(kind)

    @override
    def build_request(self, context: AnyContext, attempt: Attempt) -> AgentRequest:
        case_context = create_case_context(context, self.case_index)
        return isolate_request(super().build_request(case_context, attempt))

    @override
    def handle_response(
        self, context: AnyContext, attempt: Attempt, response: AgentResponse
    ) -> VerificationResult:
        case_context = create_case_context(context, self.case_index)
        return super().handle_response(case_context, attempt, response)
