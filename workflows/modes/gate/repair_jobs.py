"""The jobs that obtain the repair, from a fixer or the user, and validate it."""

from collections.abc import Iterator, Sequence
from typing import override

from relook.engine.jobs import Effect, Question
from relook.engine.values import Value, replace_fields
from relook.workflows.core.context import JobContext
from relook.workflows.editing.base_comparison import find_net_weakened_checks, list_reverted_paths
from relook.workflows.editing.checks import Check, RewritePolicy, create_check_jobs
from relook.workflows.editing.commits import CommitResult, CreateCommit
from relook.workflows.editing.editor import EditResult
from relook.workflows.editing.fixer import FixJob
from relook.workflows.modes.gate.config import GateConfig
from relook.workflows.modes.gate.cosmetic_changes import is_cosmetic_repair
from relook.workflows.modes.gate.receipt import Receipt


class GateFixJob(FixJob, name="gate.fix"):
    @override
    def then(self, result: EditResult) -> list[CreateCommit]:
        """Commit the edits without running the checks, which `ValidateRepair` queues."""
        return [replace_fields(job, checks=()) for job in super().then(result)]


class SubmittedRepair(Value):
    commit: str | None = None  # None if another run continues the unit, or it was amended.
    checks: tuple[str, ...] = ()  # To run in addition to the receipt's.


class AwaitRepair(Question[SubmittedRepair], name="gate.await-repair"):
    """Asks the user for a commit that repairs the serious findings."""


class RepairValidation(CommitResult):
    violations: tuple[str, ...]  # Each completes the sentence "the repair ...".


class ValidateRepair(Effect[JobContext[GateConfig], RepairValidation], name="gate.validate-repair"):
    """Validates `commit` against `receipt`, and queues `checks` on it if it has no violation."""

    commit: str
    receipt: Receipt
    checks: tuple[str, ...]
    # The message of the fixer's commit. A check's rewrite amends that commit, but never the user's.
    commit_message: str | None = None

    @property
    @override
    def label(self) -> str:
        return "validate the repair against the receipt"

    @override
    def perform(self, context: JobContext[GateConfig]) -> RepairValidation:
        candidate = context.config.target.head
        changes = context.workspace.list_changes(candidate, self.commit)
        changed_paths = {change.path for change in changes}
        changed_paths.update(change.old_path for change in changes if change.old_path)
        target_paths = [tracked.finding.file for tracked in self.receipt.list_serious_findings()]
        weakened_checks = find_net_weakened_checks(context, candidate, self.commit, target_paths)
        return RepairValidation(
            commit=self.commit,
            tree=context.workspace.get_tree_id(self.commit),
            files=tuple(sorted(changed_paths)),
            weakened_checks=weakened_checks,
            reverted_paths=list_reverted_paths(context, self.commit, changed_paths),
            violations=tuple(self._iter_violations(context, changed_paths, weakened_checks)),
        )

    @override
    def then(self, result: RepairValidation) -> Sequence[Check]:
        if result.violations:
            return ()
        jobs = create_check_jobs(self.commit, self.checks, must_run=True)
        if self.commit_message is None:
            return jobs
        policy = RewritePolicy(
            original_commit=self.commit,
            parent=self.receipt.candidate_revision,
            message=self.commit_message,
            commands=self.checks,
        )
        return [replace_fields(job, rewrite_policy=policy) for job in jobs]

    def _iter_violations(
        self,
        context: JobContext[GateConfig],
        changed_paths: set[str],
        weakened_checks: dict[str, str],
    ) -> Iterator[str]:
        if extra_paths := sorted(changed_paths.difference(self.receipt.write_set)):
            yield f"changes {', '.join(extra_paths)}, outside the receipt's write set"
        # The checks passed before the repair, so they cannot reveal a finding that it ignores.
        candidate = context.config.target.head
        for tracked in self.receipt.list_serious_findings():
            paths = sorted(changed_paths.intersection(tracked.write_set))
            if not paths:
                yield f"changes none of the files of {tracked.id}"
            elif is_cosmetic_repair(context, candidate, self.commit, tracked.finding, paths):
                yield (
                    f"changes only comments or spacing in the files of {tracked.id}"
                    f" ({tracked.finding.source_location})"
                )
        for path, description in weakened_checks.items():
            yield f"{description} ({path})"
        if not self.checks:
            yield "has no check to close the gate with"
