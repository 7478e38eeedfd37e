"""The grade of one eval on one commit, and the queries on a run's grades."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, override

from relook.engine.values import Record
from relook.workflows.editing.commits import get_head_checkpoint
from relook.workflows.findings.evidence import Basis
from relook.workflows.modes.loop.config import LoopRun
from relook.workflows.modes.loop.contract import Contract, get_contract, has_contract
from relook.workflows.modes.loop.evals import Eval
from relook.workflows.modes.loop.trials import EvalStatus


class Grade(Record, name="loop.grade"):
    """The combined result of an eval's trials. `evidence` and `basis` are the deciding trial's."""

    eval: Eval
    commit: str
    revision: int  # Of the contract.
    status: EvalStatus
    pass_count: int
    evidence: str
    basis: Basis | None

    @property
    @override
    def key(self) -> str:
        return f"{self.revision} {self.commit} {self.eval.id}"

    @property
    def is_inconclusive(self) -> bool:
        return self.status in ("invalid", "not executable")

    @property
    def has_failing_run(self) -> bool:
        """Whether it ran and did not pass, even if the environment appears to be the cause."""
        return self.status == "failed" or (self.status == "not executable" and bool(self.basis))

    def to_task_item(self) -> dict[str, Any]:
        return {"eval": self.eval, **self._dump_result()}

    def to_report_item(self) -> dict[str, Any]:
        return dict(self.eval) | self._dump_result()

    def _dump_result(self) -> dict[str, Any]:
        return {
            "commit": self.commit,
            "revision": self.revision,
            "status": self.status,
            "passes": self.pass_count,
            "evidence": self.evidence,
            "basis": self.basis,
        }


def list_head_grades(run: LoopRun) -> list[Grade]:
    """Return the grades of the latest commit under the current contract, if there is one."""
    if not has_contract(run):
        return []
    return _list_grades(run, get_head_checkpoint(run).commit, get_contract(run))


def list_baseline_grades(run: LoopRun, contract: Contract) -> list[Grade]:
    """Return the grades of the original code under `contract`."""
    return _list_grades(run, contract.baseline_commit, contract)


def list_blocking_grades(run: LoopRun) -> list[Grade]:
    """Return the head's failed grades that prevent a pass.

    A failed soft eval does so only while the soft score is below the threshold.
    """
    grades = list_head_grades(run)
    score = compute_soft_score(grades)
    is_below_threshold = score is not None and score < (get_contract(run).suite.threshold or 1)
    failed_grades = (grade for grade in grades if grade.status == "failed")
    return [grade for grade in failed_grades if grade.eval.hard or is_below_threshold]


def list_unfixable_evals(run: LoopRun) -> list[Grade]:
    """Return the baseline grades of the evals that cannot run, whatever the builder edits."""
    if not has_contract(run):
        return []
    return [
        grade
        for grade in list_baseline_grades(run, get_contract(run))
        if is_sandbox_missing(run, grade.eval) or _is_program_missing(run, grade)
    ]


def is_sandbox_missing(run: LoopRun, eval_: Eval) -> bool:
    """Return whether `eval_` has an unapproved command, and no worker has a shell to run it."""
    is_unapproved = eval_.id in get_contract(run).unapproved_eval_ids
    has_shell = run.plan.role_assignments[run.plan.evaluator_role].has_shell
    return bool(eval_.command) and is_unapproved and not has_shell


def compute_soft_score(grades: Sequence[Grade]) -> float | None:
    """Return the share of the soft evals' weight that passed, or None if no eval is soft."""
    soft_grades = [grade for grade in grades if not grade.eval.hard]
    if not soft_grades:
        return None
    passed_weight = sum(grade.eval.weight for grade in soft_grades if grade.status == "passed")
    return round(passed_weight / sum(grade.eval.weight for grade in soft_grades), 9)


def select_eval_ids(grades: Iterable[Grade], status: EvalStatus) -> list[str]:
    """Return the eval id of each of `grades` that has `status`."""
    return [grade.eval.id for grade in grades if grade.status == status]


def _list_grades(run: LoopRun, commit: str, contract: Contract) -> list[Grade]:
    return [
        grade
        for grade in run.list_records(Grade)
        if grade.commit == commit and grade.revision == contract.revision
    ]


def _is_program_missing(run: LoopRun, grade: Grade) -> bool:
    """Return whether the eval's program was not found, and nothing in the run can provide it."""
    program = grade.eval.grader.split()[0]
    # The builder may create a path, `setup` may install it, and a model's eval can be repaired.
    if "/" in program or run.plan.setup or grade.eval not in run.plan.user_suite.eval:
        return False
    not_found_message = re.search(rf" {re.escape(program)}: (command )?not found", grade.evidence)
    return grade.is_inconclusive and not_found_message is not None
