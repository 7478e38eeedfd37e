"""Has a worker other than the builder examine a disputed grader, and repair a defective one."""

from typing import Any, override

from pydantic import Field

from relook.engine.values import Record
from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.approval import ApprovalRecord, was_rejected
from relook.workflows.core.context import JobContext
from relook.workflows.core.replies import Reply, ReplyModel, make_reply_error
from relook.workflows.editing.commits import (
    find_new_commit,
    format_commit_message,
    get_head_checkpoint,
)
from relook.workflows.editing.editor import EditJob, get_edits
from relook.workflows.editing.weakened_checks import is_grader_file
from relook.workflows.findings.status import FindingStatus
from relook.workflows.modes.loop.approvals import dump_approvals, list_approvals, record_answer
from relook.workflows.modes.loop.config import LoopConfig, LoopRun
from relook.workflows.modes.loop.contract import (
    Contract,
    ContractProposal,
    adopt_proposal,
    get_contract,
)
from relook.workflows.modes.loop.evals import EvalSuite
from relook.workflows.modes.loop.frozen_files import (
    build_frozen_path_matcher,
    restore_frozen_files,
)
from relook.workflows.modes.loop.grades import (
    Grade,
    list_baseline_grades,
    list_head_grades,
    select_eval_ids,
)
from relook.workflows.modes.loop.reviewing import list_blocking_findings, record_attempted_fix
from relook.workflows.modes.loop.rounds import Round
from relook.workflows.modes.loop.suite_edits import (
    SuiteEditResult,
    apply_suite_changes,
    format_diff,
)


class GraderExamination(Record, name="loop.grader-examination"):
    """The outcome of a dispute: the grader was correct, or its repair was adopted."""

    number: int
    round: int
    disputes: dict[str, str]  # As `find_disputed_graders` returned them.
    failed_eval_ids: tuple[str, ...]  # The disputed evals that the build had failed.
    was_defective: bool
    description: str

    @property
    @override
    def key(self) -> str:
        return str(self.number)

    @override
    def __str__(self) -> str:
        outcome = "repaired" if self.was_defective else "found correct"
        return f"round {self.round}: {', '.join(self.disputes)} {outcome}. {self.description}"

    def to_report_item(self) -> dict[str, Any]:
        return {
            "number": self.number,
            "round": self.round,
            "doubts": self.disputes,
            "failed": self.failed_eval_ids,
            "was_defective": self.was_defective,
            "account": self.description,
        }


class EvalRevision(ReplyModel):
    id: str
    command: str | None = None
    rubric: str | None = None


class RepairReply(Reply):
    defective: bool = Field(description="True only if you showed a grader to be wrong")
    summary: str = Field(description="The evidence, and your repair if you made one")
    revisions: list[EvalRevision] = Field([], description="Each disputed eval that needs new text")


class RepairResult(SuiteEditResult):
    was_defective: bool
    baseline_commit: str  # The original code, with the repaired graders.


class RepairGrader(EditJob[LoopConfig, RepairReply, RepairResult], name="loop.regrade"):
    task_type = "regrade"
    template = "modes/loop/prompts/regrade.md"

    contract: Contract
    disputes: dict[str, str]
    grades: tuple[Grade, ...]
    approvals: tuple[ApprovalRecord, ...]

    @property
    @override
    def label(self) -> str:
        return f"examine the grader of {', '.join(self.disputes)}"

    @override
    def build_task(self, context: JobContext[LoopConfig]) -> dict[str, Any]:
        return {
            "task": context.config.task,
            "doubts": self.disputes,
            "results": [grade.to_task_item() for grade in self.grades],
            "decisions": dump_approvals(self.approvals),
        }

    @override
    def validate_reply(
        self, context: JobContext[LoopConfig], parsed: ParsedReply[RepairReply]
    ) -> RepairResult:
        reply, contract = parsed.reply, self.contract
        is_frozen = build_frozen_path_matcher(context, contract.suite, contract.baseline_commit)

        def is_protected(path: str) -> bool:
            # This worker may edit only the graders, and only if it declares one defective.
            return not (reply.defective and (is_frozen(path) or is_grader_file(path)))

        edits = restore_frozen_files(
            context, get_edits(parsed), self.commit, is_protected, "not a defective grader"
        )
        suite = self._apply_revisions(reply.revisions)
        _, repaired_paths = context.workspace.restore_paths(edits.tree, self.commit, lambda _: True)
        if reply.defective and not repaired_paths and suite == contract.suite:
            raise make_reply_error(
                "repair the grader that is defective, in its files or in `revisions`"
            )
        baseline_tree, _ = context.workspace.restore_paths(
            contract.baseline_commit, edits.tree, lambda path: path in repaired_paths
        )
        baseline_commit = context.workspace.create_commit(
            baseline_tree, contract.baseline_commit, "Baseline", context.config.started_at
        )
        return RepairResult(
            summary=reply.summary,
            edits=edits,
            suite=suite,
            diff=format_diff(context, self.commit, edits.tree),
            was_defective=reply.defective,
            baseline_commit=baseline_commit,
        )

    @override
    def build_commit_message(self, result: RepairResult) -> str:
        subject = f"Repair the grader of {', '.join(self.disputes)}"
        return format_commit_message(subject, result.summary)

    def _apply_revisions(self, revisions: list[EvalRevision]) -> EvalSuite:
        """Return the contract's suite with those `revisions` that are of disputed evals."""
        suite = self.contract.suite
        changes_by_id = {
            revision.id: dict(revision) for revision in revisions if revision.id in self.disputes
        }
        evals = [dict(eval_) | changes_by_id.get(eval_.id, {}) for eval_ in suite.eval]
        return apply_suite_changes(suite, eval=evals)


def find_disputed_graders(run: LoopRun) -> dict[str, str]:
    """Return the reason for each dispute, by the id of an eval or of a finding in a grader file.

    The builder's dispute is examined once in a round. A grader that was found correct is never
    examined again.
    """
    current_round = run.list_records(Round)[-1]
    examined_ids: set[str] = set()
    correct_ids: set[str] = set()
    for examination in run.list_records(GraderExamination):
        if examination.round == current_round.number:
            examined_ids.update(examination.disputes)
        if not examination.was_defective:
            correct_ids.update(examination.disputes)

    disputes = {}
    for grade in list_head_grades(run):
        eval_id = grade.eval.id
        if grade.status == "invalid":
            disputes[eval_id] = f"its result is invalid: {grade.evidence}"
        elif grade.status != "passed" and eval_id in current_round.disputes.keys() - examined_ids:
            disputes[eval_id] = f"the builder says: {current_round.disputes[eval_id]}"
    for tracked in list_blocking_findings(run):
        if tracked.finding.file in get_contract(run).generated_paths:
            location, failure = tracked.finding.source_location, tracked.finding.failure
            disputes[tracked.id] = f"the reviewer says of {location}: {failure}"
    return {item_id: reason for item_id, reason in disputes.items() if item_id not in correct_ids}


def find_weakened_evals(run: LoopRun) -> list[str]:
    """Return the ids of the evals that an unapproved repair may have made vacuous.

    Each of them failed on some commit before the repair, and passes on the original code after it.
    """
    first_contract, contract = run.list_records(Contract)[0], get_contract(run)
    if contract.is_approved:
        return []
    first_grades = list_baseline_grades(run, first_contract)
    failed_ids = {grade.eval.id for grade in first_grades if grade.has_failing_run}
    for examination in run.list_records(GraderExamination):
        if examination.was_defective:
            failed_ids.update(examination.failed_eval_ids)
    passing_ids = select_eval_ids(list_baseline_grades(run, contract), "passed")
    return sorted(failed_ids.intersection(passing_ids))


def has_defective_grader(run: LoopRun) -> bool:
    return any(result.was_defective for result in run.list_results(RepairGrader))


def create_repair_jobs(run: LoopRun) -> list[RepairGrader]:
    commit = get_head_checkpoint(run).commit
    job = RepairGrader(
        role_name=run.plan.evaluator_role,
        commit=commit,
        parent=commit,
        contract=get_contract(run),
        disputes=find_disputed_graders(run),
        grades=tuple(list_head_grades(run)),
        approvals=list_approvals(run),
    )
    return [job]


def record_repair(run: LoopRun) -> None:
    """Propose a contract with the repaired grader, or end the dispute if the grader is correct."""
    for result in run.list_results(RepairGrader):
        if result.was_defective:
            run.note(_build_proposal(run, result))
        else:
            _record_examination(run, result.summary, repair=None)


def record_contract(run: LoopRun) -> None:
    """Adopt the proposed contract, whether the first or a repair, unless the user rejected it."""
    proposal = run.noted(ContractProposal)
    record_answer(run, proposal.title, proposal.choices)
    if was_rejected(run):
        return
    if proposal.is_repair:
        _record_examination(run, proposal.description, repair=proposal)
    adopt_proposal(run, proposal)


def _build_proposal(run: LoopRun, result: RepairResult) -> ContractProposal:
    contract, commit_result = get_contract(run), find_new_commit(run)
    repaired_paths = commit_result.files if commit_result else ()
    revised_ids = [eval_.id for eval_ in result.suite.eval if eval_ not in contract.suite.eval]
    repaired_contract = Contract(
        revision=contract.revision + 1,
        suite=result.suite,
        tier=contract.tier,
        baseline_commit=result.baseline_commit,
        generated_paths=tuple(sorted({*contract.generated_paths, *repaired_paths})),
        unapproved_eval_ids=tuple(sorted({*contract.unapproved_eval_ids, *revised_ids})),
    )
    return ContractProposal(
        contract=repaired_contract,
        commit_result=commit_result,
        description=result.description,
        diff=result.diff,
    )


def _record_examination(run: LoopRun, description: str, repair: ContractProposal | None) -> None:
    """End the current disputes. It reads their grades, so call it before `repair` is adopted."""
    disputes = find_disputed_graders(run)
    findings = [tracked for tracked in list_blocking_findings(run) if tracked.id in disputes]
    if not repair:
        for tracked in findings:
            run.note(tracked.update_status(FindingStatus.REFUTED, description))
    elif repair.commit_result:
        record_attempted_fix(run, findings, repair.commit_result.commit)
    failed_ids = {grade.eval.id for grade in list_head_grades(run) if grade.has_failing_run}
    examination = GraderExamination(
        number=len(run.list_records(GraderExamination)) + 1,
        round=run.get_spent("rounds"),
        disputes=disputes,
        failed_eval_ids=tuple(sorted(disputes.keys() & failed_ids)),
        was_defective=repair is not None,
        description=description,
    )
    run.note(examination)
