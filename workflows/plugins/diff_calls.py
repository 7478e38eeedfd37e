"""`DiffCall`, which is made once for each file of the change, and the coverage of those calls."""

from collections.abc import Collection, Sequence
from typing import Any, cast, override

from relook.engine.failures import Failure
from relook.engine.jobs import AnyJob, Effect
from relook.engine.run import RunView
from relook.engine.values import replace_fields
from relook.workflows.caching.cacheable_job import SerializedJob
from relook.workflows.core.context import AnyContext
from relook.workflows.core.replies import Reply
from relook.workflows.core.text import format_count
from relook.workflows.plugins.calls import CALL_TYPES, AgentCall, create_cached_jobs
from relook.workflows.reporting.default_report import FileCoverage
from relook.workflows.review.coverage import describe_unreviewed_files
from relook.workflows.review.diffs import format_partition_diff
from relook.workflows.review.partitions import Partition, Size
from relook.workflows.review.scope import Scope, compute_scope


class DiffCall[ReplyT: Reply](AgentCall[ReplyT]):
    """A call about one changed file. Its prompt has the `path` and the numbered `diff`."""

    has_file_items = True

    path: str = ""
    span: tuple[int, int] | None = None  # Lines of the diff, if it is too large for one call.

    @classmethod
    def create_jobs(cls, run: RunView[Any], role_name: str, **fields: Any) -> list[AnyJob]:
        """Return the job that queues a call with `fields` for each file of the change."""
        prototype = cls(role_name=role_name, commit=run.plan.target.head, **fields)
        uses_cache = bool(run.plan.cache_directory)
        return [
            ScheduleDiffCalls(prototype=SerializedJob.from_job(prototype), uses_cache=uses_cache)
        ]

    @property
    @override
    def label(self) -> str:
        return f"{self.type_name} {self.path}"

    @property
    @override
    def item_id(self) -> str:
        return self.path

    @override
    def list_subject_paths(self, context: AnyContext) -> Collection[str]:
        return (self.path,)

    @override
    def build_inputs(self, context: AnyContext) -> dict[str, Any]:
        partition = Partition(files=(self.path,), size=Size(0, 0), span=self.span)
        patches = context.get_patches(context.config.target.base, self.commit)
        inputs = super().build_inputs(context)
        del inputs["span"]
        return inputs | {"diff": format_partition_diff(partition, patches)}


class ScheduleDiffCalls(Effect[AnyContext, Scope], name="plugin.schedule"):
    """Finds the files that are in scope, and queues a copy of `prototype` for each."""

    prototype: SerializedJob
    uses_cache: bool

    @property
    @override
    def label(self) -> str:
        return "list the changed files"

    def get_prototype(self) -> DiffCall[Any]:
        return cast(DiffCall[Any], self.prototype.to_job())

    @override
    def perform(self, context: AnyContext) -> Scope:
        call = self.get_prototype()
        return compute_scope(context, call.role_name, context.config.target.base, call.commit)

    @override
    def then(self, result: Scope) -> Sequence[AnyJob]:
        prototype = self.get_prototype()
        calls = [
            replace_fields(prototype, path=path, span=span) for path, span in _list_parts(result)
        ]
        return create_cached_jobs(calls) if self.uses_cache else calls


def compute_file_coverage(run: RunView[Any], *, all_states: bool) -> FileCoverage:
    """Return the coverage of the current state's diff calls, or of each call type's latest ones."""
    schedules = run.jobs(ScheduleDiffCalls, all_states=all_states)
    files: dict[str, None] = {}
    unreviewed: dict[str, str] = {}
    skipped = dict(run.plan.target.skipped)
    for schedule in {job.prototype.job_type: job for job in schedules}.values():
        scope = run.result(schedule)
        assert not isinstance(scope, Failure)
        results = {
            (call.path, call.span): run.result(call)
            for call in run.jobs(type(schedule.get_prototype()), all_states=all_states)
        }
        files |= dict.fromkeys(scope.files)
        skipped = scope.skipped
        unreviewed |= scope.unreadable
        for path, span in _list_parts(scope):
            if (result := results.get((path, span))) is None:
                unreviewed[path] = "its call has not completed"
            elif isinstance(result, Failure):
                unreviewed[path] = f"its call failed: {result.detail}"
    return FileCoverage([path for path in files if path not in unreviewed], unreviewed, skipped)


def find_incomplete_work(run: RunView[Any]) -> str | None:
    """Return a reason if the current state left a file unread, or one of its calls failed."""
    if reason := describe_unreviewed_files(compute_file_coverage(run, all_states=False).unreviewed):
        return reason
    failure_count = sum(len(run.list_failures(call_type)) for call_type in CALL_TYPES)
    return f"{format_count(failure_count, 'call')} failed" if failure_count else None


def _list_parts(scope: Scope) -> list[tuple[str, tuple[int, int] | None]]:
    """Return the path and the span of each call that `scope` needs."""
    return [(path, partition.span) for partition in scope.partitions for path in partition.files]
