"""`AgentCall`, an agent job that needs only instructions and a reply type, and is cached whole."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Self, override

from relook.adapters.providers.base import Access
from relook.engine.jobs import AnyJob, get_type_arguments
from relook.engine.run import RunView
from relook.engine.values import dump_fields
from relook.workflows.caching.cacheable_job import CacheableJob
from relook.workflows.caching.dependencies import CacheItem, Referrers
from relook.workflows.caching.lookup import create_lookup_jobs
from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.context import AnyContext
from relook.workflows.core.criteria import list_criteria
from relook.workflows.core.replies import Reply
from relook.workflows.core.run_config import RunConfig
from relook.workflows.findings.location import locate_findings
from relook.workflows.plugins.findings import FindingsReply, LocateFindings

CALL_TYPES: list[type[AnyAgentCall]] = []  # The subclasses that have a name.


class AgentCall[ReplyT: Reply](CacheableJob[RunConfig, ReplyT, ReplyT]):
    """Calls the provider of `role_name` in a tree with `commit`. Its result is the `ReplyT`.

    The prompt has `instructions`, and then each field that a subclass adds as fenced data.
    """

    template = "plugins/prompts/call.md"
    instructions: ClassVar[str]

    @override
    def __init_subclass__(cls, name: str = "", **options: Any) -> None:
        super().__init_subclass__(name=name, **options)
        if name:
            cls.task_type = name
            cls.instructions = inspect.cleandoc(cls.instructions)
            CALL_TYPES.append(cls)

    @classmethod
    @override
    def get_reply_type(cls) -> type[ReplyT]:
        reply_type: type[ReplyT] = get_type_arguments(cls)[-1]
        return reply_type

    def build_inputs(self, context: AnyContext) -> dict[str, Any]:
        """Return the data of the prompt, by name."""
        names = type(self).model_fields.keys() - AgentCall.model_fields.keys()
        return dump_fields(self, *names)

    @override
    def build_task(self, context: AnyContext) -> dict[str, Any]:
        return {"instructions": self.instructions, "inputs": self.build_inputs(context)}

    @override
    def validate_reply(self, context: AnyContext, parsed: ParsedReply[ReplyT]) -> ReplyT:
        if isinstance(reply := parsed.reply, FindingsReply):
            base = self.get_diff_base(context)
            locate_findings(context, parsed, reply.findings, self.commit, base)
        return parsed.reply

    @override
    def then(self, result: ReplyT) -> Sequence[AnyJob]:
        jobs = list(super().then(result))
        if isinstance(result, FindingsReply) and result.findings:
            jobs.append(LocateFindings(commit=self.commit, findings=result.findings))
        return jobs

    @property
    def item_id(self) -> str:
        """The id of its only item in the cache."""
        return self.type_name

    @override
    def describe_items(self, context: AnyContext) -> dict[str, object]:
        """A call that names no subject may be about any file, so it depends on all of them."""
        versions = self.open_cache(context).versions
        paths = self.list_subject_paths(context)
        subject = {path: versions.get(path) for path in paths} or versions
        return {self.item_id: [self.build_task(context), list_criteria(context, paths), subject]}

    @override
    def list_assigned_paths(self, context: AnyContext) -> Collection[str]:
        return self.list_subject_paths(context)

    @override
    def select_items(self, item_ids: Collection[str]) -> Self:
        return self

    @override
    def split_result(self, context: AnyContext, result: ReplyT) -> dict[str, CacheItem]:
        return {self.item_id: CacheItem(result, self.list_subject_paths(context), Referrers.ALL)}

    @override
    def join_values(self, values: Mapping[str, Any]) -> ReplyT:
        return self.get_reply_type().model_validate(values[self.item_id])


AnyAgentCall = AgentCall[Any]


def use_cache(run: RunView[Any], calls: Sequence[AnyAgentCall]) -> Sequence[AnyJob]:
    """Return the jobs that run `calls` through the cache, or `calls` if `run` does not use it."""
    return create_cached_jobs(calls) if run.plan.cache_directory else calls


def create_cached_jobs(calls: Sequence[AnyAgentCall]) -> Sequence[AnyJob]:
    """Return the jobs that run `calls` through the cache.

    A call that may run commands is never cached, since its reply depends on more than files.
    """
    jobs: list[AnyJob] = [call for call in calls if call.access != Access.READ]
    readers = [call for call in calls if call.access == Access.READ]
    for commit in dict.fromkeys(call.commit for call in readers):
        jobs += create_lookup_jobs([call for call in readers if call.commit == commit])
    return jobs
