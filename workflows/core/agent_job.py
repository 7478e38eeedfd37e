"""The base class of every job that calls a provider."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, override

from pydantic_core import to_jsonable_python

from relook.adapters.executors.messages import (
    CHECKOUT_TREE,
    SCRATCH_TREE_PREFIX,
    AgentRequest,
    AgentResponse,
)
from relook.adapters.providers.base import Access
from relook.adapters.providers.malformed_findings import MALFORMED_TEXT_KEY, is_malformed_item
from relook.engine.failures import Failure, Kind
from relook.engine.jobs import Attempt, AttemptJob, BillingTarget, Fallback, get_type_arguments
from relook.engine.values import dump_fields
from relook.workflows.core.context import JobContext
from relook.workflows.core.criteria import list_criteria
from relook.workflows.core.replies import (
    Reply,
    build_reply_schema,
    find_id_errors,
    is_valid_item,
    make_reply_error,
    parse_reply,
)
from relook.workflows.core.retained_items import RetainedItems
from relook.workflows.core.run_config import RunConfig
from relook.workflows.core.templates import render_prompt

# Editors share one tree. Workers that run commands have a tree each, but share ports and caches.
CHECKOUT_GROUP, SCRATCH_GROUP = CHECKOUT_TREE, SCRATCH_TREE_PREFIX
_GROUP_BY_ACCESS = frozendict({Access.RUN: SCRATCH_GROUP, Access.EDIT: CHECKOUT_GROUP})


@dataclass(frozen=True)
class ParsedReply[ReplyT: Reply]:
    """A reply that matches its schema, and has yet to be validated against the task."""

    reply: ReplyT
    response: AgentResponse
    accepts_partial: bool  # No retry is left, and the job can use the reply's valid items.
    validation_errors: list[str]  # One for each item that has been dropped from the reply.

    def reject_item(self, error: str) -> None:
        """Fail the attempt with `error`, or only record it if a partial reply is accepted."""
        if not self.accepts_partial:
            raise make_reply_error(error)
        self.validation_errors.append(error)

    def validate_ids(
        self, expected_ids: Collection[str], actual_ids: Sequence[str], item_name: str
    ) -> set[str]:
        """Return the `expected_ids` that occur exactly once in `actual_ids`; reject the rest."""
        if errors := list(find_id_errors(expected_ids, actual_ids, item_name)):
            self.reject_item(make_reply_error(*errors).detail)
        counts = Counter(actual_ids)
        return {item_id for item_id in expected_ids if counts[item_id] == 1}


class AgentJob[ConfigT: RunConfig, ReplyT: Reply, ResultT](
    AttemptJob[JobContext[ConfigT], AgentRequest, AgentResponse, ResultT]
):
    """Renders `template` with a task, and turns the worker's `ReplyT` into a `ResultT`.

    The last two type arguments of a concrete job's base class must be its reply and its result.
    """

    task_type: ClassVar[str]  # The worker protocol's `RELOOK_ROLE`.
    template: ClassVar[str]  # Relative to the workflows package.
    access: ClassVar[Access] = Access.READ
    # Set it only if the result keeps the `validation_errors`, to list them and to prevent a pass.
    accepts_partial_reply: ClassVar[bool] = False
    # The reply's lists whose valid items are kept if the reply is rejected, and join the next one.
    retained_keys: ClassVar[tuple[str, ...]] = ()

    role_name: str  # A key of the config's `role_assignments`.
    commit: str  # What its tree holds. Readers that run at the same time need the same commit.

    @abstractmethod
    def validate_reply(self, context: JobContext[ConfigT], parsed: ParsedReply[ReplyT]) -> ResultT:
        """Return the job's result, or raise `make_reply_error(...)` to request another reply."""

    def build_task(self, context: JobContext[ConfigT]) -> dict[str, Any]:
        """Return the template's variables, which are also the worker's task file.

        By default, they are the fields that the concrete job adds.
        """
        internal_names = {"role_name", "commit", "parent", "defers_checks"}
        return dump_fields(self, *type(self).model_fields.keys() - internal_names)

    def list_subject_paths(self, context: JobContext[ConfigT]) -> Collection[str]:
        """Return the files that the job is about. Its prompt has the rules that govern them."""
        return ()

    def build_input_fields(self, input_results: Sequence[Any]) -> dict[str, Any]:
        """Return the keys of the task that come from the results of `input_job_type`."""
        return {}

    @property
    @override
    def label(self) -> str:
        return self.task_type

    @property
    @override
    def concurrency_group(self) -> str | None:
        return _GROUP_BY_ACCESS.get(self.access)

    @override
    def get_billing_target(self, context: JobContext[ConfigT]) -> BillingTarget:
        assignment = context.config.role_assignments[self.role_name]
        return BillingTarget(self.task_type, assignment.provider, assignment.model)

    @override
    def get_fallback(self, context: JobContext[ConfigT]) -> Fallback | None:
        if self.role_name not in context.fallbacks:
            return None
        provider, min_wait_seconds = context.fallbacks[self.role_name]
        target = BillingTarget(self.task_type, provider.name, provider.model)
        return Fallback(target, min_wait_seconds)

    @override
    def build_request(self, context: JobContext[ConfigT], attempt: Attempt) -> AgentRequest:
        target = attempt.fallback_target or self.get_billing_target(context)
        common_keys = {
            "guidance": context.read_guidance(),
            "criteria": list_criteria(context, self.list_subject_paths(context)),
            "complaint": attempt.previous_error,
        }
        input_fields = self.build_input_fields(attempt.input_results)
        task = to_jsonable_python(common_keys | self.build_task(context) | input_fields)
        is_reader = self.access == Access.READ
        return AgentRequest(
            role_name=self.role_name,
            provider=target.provider,
            model=target.model,
            task_type=self.task_type,
            access=self.access,
            commit=context.get_reader_commit(self.commit) if is_reader else self.commit,
            slot=attempt.slot,
            prompt=render_prompt(self.template, task),
            task=task,
            reply_schema=build_reply_schema(self.get_reply_type()),
            is_unconfined=context.config.unconfined,
            is_fallback=attempt.fallback_target is not None,
            interrupted_attempt_id=attempt.interrupted_attempt_id,
            max_cost_usd=attempt.remaining_usd,
        )

    @override
    def handle_response(
        self, context: JobContext[ConfigT], attempt: Attempt, response: AgentResponse
    ) -> ResultT:
        try:
            return self._process_response(context, attempt, response)
        except Failure:
            if self.retained_keys and response.reply:
                self.open_retained_items(context).add_items(response.reply, self.retained_keys)
            raise

    def open_retained_items(self, context: JobContext[ConfigT]) -> RetainedItems:
        """Return the items of this task's rejected replies, even if another role gave them."""
        fields = self.model_dump_json(exclude={"role_name"})
        return RetainedItems(context, f"{self.type_name} {fields}")

    def merge_items(
        self,
        context: JobContext[ConfigT],
        attempt: Attempt,
        key: str,
        items: list[Any],
        earlier_items: list[Any],
    ) -> list[Any]:
        """Return the reply's `items` under `key`, and the valid `earlier_items` that it omits."""
        omitted_items = [item for item in earlier_items if item not in items]
        if all(item in earlier_items for item in items):  # Otherwise it may have been corrected.
            malformed_items = list(filter(is_malformed_item, omitted_items))
            omitted_items += [
                self.wrap_malformed_text(item[MALFORMED_TEXT_KEY]) for item in malformed_items
            ]
        reply_type = self.get_reply_type()
        return [*items, *(item for item in omitted_items if is_valid_item(reply_type, key, item))]

    def wrap_malformed_text(self, text: str) -> dict[str, Any]:
        """Return a list item that reports `text`, an item whose JSON cannot be repaired."""
        return {}

    def _process_response(
        self, context: JobContext[ConfigT], attempt: Attempt, response: AgentResponse
    ) -> ResultT:
        if response.failure:
            raise response.failure.to_failure()
        raw_reply = dict(response.reply or {})
        if isinstance(blocked := raw_reply.get("blocked"), str) and blocked.strip():
            raise Failure(Kind.BLOCKED, blocked)
        retained = self.open_retained_items(context).read_items() if self.retained_keys else {}
        for key in self.retained_keys:
            items = raw_reply.get(key, [] if key in retained and self._is_optional(key) else None)
            if isinstance(items, list):
                earlier_items = retained.get(key, [])
                raw_reply[key] = self.merge_items(context, attempt, key, items, earlier_items)
        reply, errors = parse_reply(self.get_reply_type(), raw_reply)
        accepts_partial = attempt.is_last and self.accepts_partial_reply
        if errors and not accepts_partial:
            raise make_reply_error(*errors)
        return self.validate_reply(context, ParsedReply(reply, response, accepts_partial, errors))

    def _is_optional(self, reply_key: str) -> bool:
        return not self.get_reply_type().model_fields[reply_key].is_required()

    @classmethod
    def get_reply_type(cls) -> type[ReplyT]:
        reply_type: type[ReplyT] = get_type_arguments(cls)[-2]
        assert issubclass(reply_type, Reply)
        return reply_type
