"""The base class of jobs that edit files. relook commits the edits, then runs the checks."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, override

from pydantic import model_validator

from relook.adapters.executors.messages import Edits
from relook.adapters.git.temporary_files import TEMPORARY_FILE
from relook.adapters.providers.base import Access
from relook.engine.run import RunView
from relook.engine.values import Value, replace_fields
from relook.workflows.core.agent_job import AgentJob, ParsedReply
from relook.workflows.core.context import JobContext
from relook.workflows.core.replies import Reply
from relook.workflows.core.run_config import RunConfig
from relook.workflows.editing.commits import CreateCommit


class EditResult(Value):
    """An editor's result. A job that keeps more of its reply extends this class."""

    summary: str
    edits: Edits
    temporary_paths: tuple[str, ...] = ()  # Backups and logs that are in no commit.
    undone_intent: str = ""  # What the author asked for and a fix undoes, as its fixer says.

    @model_validator(mode="before")
    @classmethod
    def _extract_temporary_paths(cls, fields: Any) -> Any:
        """Move temporary files out of `edits.excluded_paths`, which modes treat as lost work."""
        if not (isinstance(fields, dict) and isinstance(edits := fields.get("edits"), Edits)):
            return fields
        reasons = edits.excluded_paths
        if not (paths := tuple(path for path in reasons if reasons[path] == TEMPORARY_FILE)):
            return fields
        other_reasons = {path: reason for path, reason in reasons.items() if path not in paths}
        edits = replace_fields(edits, excluded_paths=other_reasons)
        return fields | {"edits": edits, "temporary_paths": paths}

    @property
    def description(self) -> str:
        """The worker's summary, followed by each edit that is in no commit."""
        reasons = self.edits.excluded_paths | dict.fromkeys(self.temporary_paths, TEMPORARY_FILE)
        exclusions = (f"Left out: {path} ({reason})." for path, reason in reasons.items())
        return " ".join([self.summary, *exclusions])


class EditJob[ConfigT: RunConfig, ReplyT: Reply, ResultT: EditResult](
    AgentJob[ConfigT, ReplyT, ResultT]
):
    """Its `validate_reply` puts `get_edits(parsed)` in the result. A commit and `checks` follow."""

    access = Access.EDIT

    parent: str  # Of the new commit. It differs from `commit` when an earlier try is corrected.
    checks: tuple[str, ...] = ()
    defers_checks: bool = False  # The editor is told of `checks`, but a later state runs them.

    @abstractmethod
    def build_commit_message(self, result: ResultT) -> str:
        """Return the message, made with `format_commit_message`."""

    @property
    def target_paths(self) -> tuple[str, ...]:
        """The files that it is asked to change. It may edit them even if a check names them."""
        return ()

    @override
    def list_subject_paths(self, context: JobContext[ConfigT]) -> tuple[str, ...]:
        return self.target_paths

    @override
    def then(self, result: ResultT) -> list[CreateCommit]:
        commit_job = CreateCommit(
            tree=result.edits.tree,
            parent=self.parent,
            message=self.build_commit_message(result),
            checks=() if self.defers_checks else self.checks,
            target_paths=self.target_paths,
        )
        return [commit_job]


def describe_temporary_files(run: RunView[Any]) -> Iterator[str]:
    """Yield a line that lists the temporary files of the run's editors, if they left any."""
    jobs = (
        job for job_type in _iter_job_types(EditJob) for job in run.jobs(job_type, all_states=True)
    )
    results = map(run.result, jobs)
    edit_results = (result for result in results if isinstance(result, EditResult))
    if paths := sorted({path for result in edit_results for path in result.temporary_paths}):
        yield f"Temporary files left out of the commits: {', '.join(paths)}."


def _iter_job_types(base_type: type[Any]) -> Iterator[type[Any]]:
    """Yield the stored job types that derive from `base_type`."""
    for job_type in base_type.__subclasses__():
        if job_type.type_name:
            yield job_type
        yield from _iter_job_types(job_type)


def get_edits(parsed: ParsedReply[Any]) -> Edits:
    """Return what an editor changed, which the executor read from its working tree."""
    assert parsed.response.edits
    return parsed.response.edits
