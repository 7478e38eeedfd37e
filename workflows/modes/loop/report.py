"""The report of a `loop` run."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, override

from relook.workflows.core.next_steps import NextStep
from relook.workflows.core.text import format_count, format_one_line
from relook.workflows.editing.publishing import get_published_branch
from relook.workflows.modes.loop.approvals import describe_approval, dump_approvals, list_approvals
from relook.workflows.modes.loop.build_context import Approach
from relook.workflows.modes.loop.config import REVIEWER_ROLE, LoopConfig
from relook.workflows.modes.loop.contract import ContractProposal, get_contract, has_contract
from relook.workflows.modes.loop.evidence_gaps import get_next_action_for_gap
from relook.workflows.modes.loop.failures import find_failures, get_next_action_for_failure
from relook.workflows.modes.loop.grader_repair import GraderExamination
from relook.workflows.modes.loop.grades import (
    Grade,
    compute_soft_score,
    list_baseline_grades,
    list_head_grades,
    select_eval_ids,
)
from relook.workflows.modes.loop.graph import FAILED, FREEZE, INCONCLUSIVE, PASSED
from relook.workflows.modes.loop.intake import get_risk_tier
from relook.workflows.modes.loop.reviewing import list_blocking_findings
from relook.workflows.modes.loop.rounds import Round
from relook.workflows.modes.loop.stages import StageResult, evaluate_stages, has_ended
from relook.workflows.modes.loop.usability import UsabilityResult, list_tracked_bugs
from relook.workflows.reporting.default_report import ReportBuilder
from relook.workflows.reporting.model import Block, Section, Table, Verbatim, make_bullets
from relook.workflows.reporting.sections import build_static_analysis_notices

_MAX_TASK_LENGTH = 200


class LoopReportBuilder(ReportBuilder[LoopConfig]):
    @cached_property
    def stages(self) -> dict[str, StageResult]:
        return evaluate_stages(self.run)

    @cached_property
    def grades(self) -> list[Grade]:
        return list_head_grades(self.run)

    @cached_property
    def rounds(self) -> list[Round]:
        return self.run.list_records(Round)

    @property
    def stop_reason(self) -> str:
        """Why the run ended without a pass. It is empty if the run passed or has not ended."""
        return self.run.reason if has_ended(self.run) else ""

    @override
    def build_summary(self) -> Iterator[str]:
        yield f"Task: {format_one_line(self.config.task, _MAX_TASK_LENGTH)}"
        if self.rounds:
            yield self._describe_result()
        yield from build_static_analysis_notices(self.config.role_assignments[REVIEWER_ROLE])
        if self.rounds:
            yield from self._describe_caveats()
        yield from self.describe_drift()
        if get_published_branch(self.run):
            yield self.describe_result_location("The work")
        # The stop reason is also a blocker, but every rendering already shows it.
        yield from (f"Blocker: {failure}" for failure in self._list_remaining_failures())

    @override
    def build_next_steps(self) -> Iterator[NextStep]:
        if self.run.state is not PASSED and (next_action := self._find_next_action()):
            yield NextStep(next_action)

    @override
    def build_mode_sections(self) -> Iterable[Section]:
        stage_rows = [[name, *result] for name, result in self.stages.items()]
        stage_table = Table(head=["Stage", "Status", "Evidence"], rows=stage_rows)
        examinations = map(str, self.run.list_records(GraderExamination))
        decisions = map(describe_approval, list_approvals(self.run))
        return [
            Section(title="Proposed contract", blocks=list(self._build_proposal_blocks())),
            Section(title="Stages", blocks=[stage_table]),
            Section(title="Evals", blocks=list(self._build_eval_blocks())),
            *super().build_mode_sections(),
            Section(title="Rounds", blocks=make_bullets(self._describe_rounds())),
            Section(title="Grader repairs", blocks=make_bullets(examinations)),
            Section(title="Decisions and assumptions", blocks=make_bullets(decisions)),
            Section(title="First-time user", blocks=make_bullets(self._describe_usability())),
        ]

    @override
    def build_checks_section(self) -> Section:
        """Return an empty section, since each check is shown as an eval."""
        return Section(title="Checks", blocks=[])

    @override
    def build_details(self) -> Mapping[str, Any]:
        examinations = self.run.list_records(GraderExamination)
        blockers = [*self._list_remaining_failures(), self.stop_reason] if self.stop_reason else []
        return {
            "stages": [{"name": name, **result._asdict()} for name, result in self.stages.items()],
            "task": self.config.task,
            "risk": get_risk_tier(self.run),
            "evals": [grade.to_report_item() for grade in self.grades],
            "soft_score": compute_soft_score(self.grades),
            "rounds": [round_.to_report_item() for round_ in self.rounds],
            "bugs": [tracked.to_report_item() for tracked in list_tracked_bugs(self.run)],
            "approach": self.run.record(Approach),
            "grader_repairs": [examination.to_report_item() for examination in examinations],
            "decisions": dump_approvals(list_approvals(self.run)),
            "blockers": blockers,
            "next_action": self._find_next_action(),
        }

    def _describe_result(self) -> str:
        rounds = format_count(len(self.rounds), "round")
        findings = format_count(len(list_blocking_findings(self.run)), "blocking finding")
        if self.grades:
            pass_count = len(select_eval_ids(self.grades, "passed"))
            evals = f"{pass_count} of {len(self.grades)} evals pass"
        else:
            evals = "the evals have yet to run"
        return f"After {rounds}, {evals}, with {findings} open."

    def _describe_caveats(self) -> Iterator[str]:
        contract = get_contract(self.run)
        if {grade.status for grade in list_baseline_grades(self.run, contract)} == {"passed"}:
            yield "Every eval passed before the build, so only the review shows the task is done."
        if contract.revision > 1 and not contract.is_approved:
            yield "A model repaired a grader, and you have not approved the repair."
        if any(grade.basis == "self-reported" for grade in self.grades):
            yield "Some results are self-reported: a worker says how the command ended."
        if judged_ids := [grade.eval.id for grade in self.grades if grade.basis == "read"]:
            yield f"A model judged {', '.join(judged_ids)}, and its judgement is not calibrated."
        if paths := sorted({path for round_ in self.rounds for path in round_.excluded_paths}):
            yield f"The builder's edits to {', '.join(paths)} were discarded."

    def _list_remaining_failures(self) -> list[str]:
        """Return what remained to be fixed, if the run ended without a pass."""
        if not self.stop_reason:
            return []
        return [f"{key}: {description}" for key, description in find_failures(self.run).items()]

    def _find_next_action(self) -> str | None:
        if self.run.state is INCONCLUSIVE:
            return get_next_action_for_gap(self.run)
        if self.run.state is FAILED:
            return get_next_action_for_failure(self.run)
        if self.run.state is PASSED and not self.status.get("applied"):
            return f"`relook apply {self.run.id}` brings the work into your checkout"
        return None

    def _build_proposal_blocks(self) -> Iterator[Block]:
        if self.run.state is FREEZE:
            proposal = self.run.noted(ContractProposal)
            yield Verbatim(text="\n".join(proposal.contract.format_lines()))
            if proposal.diff:
                yield Verbatim(text=proposal.diff)

    def _build_eval_blocks(self) -> Iterator[Block]:
        if not has_contract(self.run):
            return
        yield self._build_eval_table()
        if (score := compute_soft_score(self.grades)) is not None:
            threshold = get_contract(self.run).suite.threshold
            yield f"The soft score is {score:.2f}, against a threshold of {threshold:g}."
        for grade in self.grades:
            trials = format_count(grade.eval.trials, "trial")
            yield f"{grade.eval.id} passed {grade.pass_count} of {trials}:"
            yield Verbatim(text=grade.evidence)

    def _build_eval_table(self) -> Table:
        contract = get_contract(self.run)
        baseline_results = {
            grade.eval.id: grade.status for grade in list_baseline_grades(self.run, contract)
        }
        head_results = {
            grade.eval.id: f"{grade.status} ({grade.basis or 'not run'})" for grade in self.grades
        }
        rows = [
            [
                eval_.id,
                eval_.grader,
                eval_.describe_criteria(),
                baseline_results.get(eval_.id, "not run"),
                head_results.get(eval_.id, "not run"),
            ]
            for eval_ in contract.suite.eval
        ]
        return Table(head=["Eval", "Grader", "Criteria", "Before", "Now"], rows=rows)

    def _describe_rounds(self) -> Iterator[str]:
        for round_ in self.rounds:
            remainder = f" Left to fix: {'; '.join(round_.failures)}." if round_.failures else ""
            yield f"{round_}{remainder}"
        if revised := self.run.record(Approach):
            yield f"Reconsidered: {revised.why_it_failed} Instead: {revised.approach}"

    def _describe_usability(self) -> Iterator[str]:
        if result := self.run.record(UsabilityResult):
            yield from (f"Friction: {friction}" for friction in result.friction)
        for tracked in list_tracked_bugs(self.run):
            bug = tracked.bug
            yield (
                f"Bug {tracked.id} ({tracked.status}), {bug.name}: {bug.steps}"
                f" Expected: {bug.expected} Actual: {bug.actual}"
            )
