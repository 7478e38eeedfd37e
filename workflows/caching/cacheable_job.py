"""The base class of agent jobs whose results are cached, and the effect that stores a result."""

import posixpath
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, ClassVar, Self, cast, override
lazy from importlib import metadata

from pydantic import Field

from relook.adapters.executors.messages import AgentResponse
from relook.adapters.providers.base import Provider
from relook.adapters.providers.definition import describe_provider, list_command_arguments
from relook.engine.jobs import AnyJob, Attempt, Effect, get_result_adapter, load_job
from relook.engine.values import Value, replace_fields
from relook.workflows.caching.dependencies import CacheItem
from relook.workflows.caching.result_cache import (
    CacheEntry,
    ResultCache,
    compute_digest,
    open_result_cache,
)
from relook.workflows.caching.trace import CallTrace, Cost, sum_costs
from relook.workflows.core.agent_job import AgentJob
from relook.workflows.core.context import AnyContext, JobContext
from relook.workflows.core.replies import Reply, build_reply_schema
from relook.workflows.core.run_config import RunConfig
from relook.workflows.core.templates import read_template_sources

# Increase it when the content of an entry, or the way in which dependencies are found, changes.
ENTRY_FORMAT_VERSION = 1


class ReusedResult(Value):
    """A job's result as JSON, assembled from the cache, and what the original calls cost."""

    result: str
    item_ids: tuple[str, ...]
    savings: Cost


class CacheableJob[ConfigT: RunConfig, ReplyT: Reply, ResultT](AgentJob[ConfigT, ReplyT, ResultT]):
    """A job whose task is a batch of items, such as files, each of which has its own entry.

    It uses the cache only if a lookup has set one of its two fields.
    """

    allows_partial_reuse: ClassVar[bool] = True  # If false, one missing item makes all miss.
    has_file_items: ClassVar[bool] = False  # If true, the report lists its reused items as files.

    stores_result: bool = Field(default=False, exclude_if=lambda value: not value)
    reused: ReusedResult | None = Field(default=None, exclude_if=lambda value: not value)

    @abstractmethod
    def describe_items(self, context: JobContext[ConfigT]) -> dict[str, object]:
        """Return, by item id, the inputs of each item. They must not depend on the other items."""

    @abstractmethod
    def select_items(self, item_ids: Collection[str]) -> Self:
        """Return a copy that has only the items with `item_ids`."""

    @abstractmethod
    def split_result(self, context: JobContext[ConfigT], result: ResultT) -> dict[str, CacheItem]:
        """Return the part of `result` for each item that has a complete and valid one."""

    @abstractmethod
    def join_values(self, values: Mapping[str, Any]) -> ResultT:
        """Return the result, given the JSON of the `CacheItem.value` of every item."""

    def describe_shared_inputs(self, context: JobContext[ConfigT]) -> object:
        """Return the inputs of every item, other than the provider, templates and intent."""
        return None

    def list_assigned_paths(self, context: JobContext[ConfigT]) -> Collection[str]:
        """Return the files that the worker has to open, because its items are about them."""
        return ()

    def get_diff_base(self, context: JobContext[ConfigT]) -> str | None:
        """Return the commit or tree with which the worker compares its own, if any."""
        target = context.config.target
        return None if target.kind == "tree" else target.base

    def list_equivalent_roles(self, context: JobContext[ConfigT]) -> Sequence[str]:
        """Return the roles that share entries. Independent readers with one provider do not."""
        return (self.role_name,)

    def open_cache(self, context: JobContext[ConfigT]) -> ResultCache:
        return open_result_cache(context, self.commit, self.get_diff_base(context))

    def compute_cache_keys(self, context: JobContext[ConfigT]) -> dict[str, str]:
        """Return the key of each item, by item id."""
        providers = {name: context.providers[name] for name in self.list_equivalent_roles(context)}
        arguments = [*list_command_arguments(provider) for provider in providers.values()]
        versions = self.open_cache(context).versions
        shared_digest = compute_digest(
            {
                "job": _hash_job_type(self.type_name, self.template, self.get_reply_type()),
                "providers": {name: _hash_provider(item) for name, item in providers.items()},
                "scripts_in_tree": [versions.get(posixpath.normpath(item)) for item in arguments],
                "guidance": context.read_guidance(),
                "intent": context.config.intent,
                "inputs": self.describe_shared_inputs(context),
            }
        )
        return {
            item_id: compute_digest([shared_digest, inputs])
            for item_id, inputs in self.describe_items(context).items()
        }

    def build_reused_result(self, entries: Mapping[str, CacheEntry]) -> ReusedResult:
        """Return the result from `entries`, which has the entry of every item by its id."""
        result = self.join_values({item_id: entry.value for item_id, entry in entries.items()})
        return ReusedResult(
            result=get_result_adapter(type(self)).dump_json(result).decode(),
            item_ids=tuple(entries),
            savings=sum_costs(entry.cost for entry in entries.values()),
        )

    def attach_result(self, reused: ReusedResult) -> Self:
        """Return a copy that completes with `reused`, and calls no provider."""
        return replace_fields(self, reused=reused)

    @property
    def trace_name(self) -> str:
        """The name of the shared value that has the trace of the call that gave the result."""
        return f"traces/{compute_digest([self.type_name, self.model_dump_json()])}.json"

    @property
    @override
    def precomputed_result(self) -> ResultT | None:
        if not self.reused:
            return None
        return cast(ResultT, get_result_adapter(type(self)).validate_json(self.reused.result))

    @override
    def handle_response(
        self, context: JobContext[ConfigT], attempt: Attempt, response: AgentResponse
    ) -> ResultT:
        result = super().handle_response(context, attempt, response)
        if self.stores_result:
            prompt = self.build_request(context, attempt).prompt
            trace = CallTrace.from_response(response, prompt, is_retry=attempt.is_repeat)
            # Without a trace nothing is stored: a fallback's reply is not the provider's.
            content = b"" if attempt.fallback_target else trace.model_dump_json().encode()
            context.write_shared_value(self.trace_name, content)
        return result

    @override
    def then(self, result: ResultT) -> Sequence[AnyJob]:
        if not self.stores_result:
            return []
        result_json = get_result_adapter(type(self)).dump_json(result).decode()
        return [StoreResult(job=SerializedJob.from_job(self), result=result_json)]


AnyCacheableJob = CacheableJob[Any, Any, Any]


class SerializedJob(Value):
    """A cacheable job of any type, as a field of another job."""

    job_type: str
    body: str

    @classmethod
    def from_job(cls, job: AnyCacheableJob) -> Self:
        return cls(job_type=job.type_name, body=job.model_dump_json())

    def to_job(self) -> AnyCacheableJob:
        return cast(AnyCacheableJob, load_job(self.job_type, self.body))


class StoreResult(Effect[AnyContext, None], name="cache.store"):
    """Stores the complete items of the `result` of `job`."""

    job: SerializedJob
    result: str

    @property
    @override
    def label(self) -> str:
        return "update the cache"

    @override
    def perform(self, context: AnyContext) -> None:
        job = self.job.to_job()
        result = get_result_adapter(type(job)).validate_json(self.result)
        trace_json = context.read_shared_value(job.trace_name)
        if not (trace_json and (items := job.split_result(context, result))):
            return
        keys = job.compute_cache_keys(context)
        job.open_cache(context).write_entries(
            {keys[item_id]: item for item_id, item in items.items()},
            CallTrace.model_validate_json(trace_json),
            job.list_assigned_paths(context),
        )


@lru_cache(maxsize=16)
def _hash_provider(provider: Provider) -> str:
    return compute_digest(describe_provider(provider))


@cache
def _hash_job_type(type_name: str, template: str, reply_type: type[Reply]) -> str:
    return compute_digest(
        [
            ENTRY_FORMAT_VERSION,
            metadata.version("relook"),
            type_name,
            read_template_sources(template),
            build_reply_schema(reply_type),
        ]
    )
