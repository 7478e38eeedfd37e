"""What the builder is told about the run so far."""

from collections import defaultdict
from typing import Any, Self

from relook.engine.values import Record, Value
from relook.workflows.core.approval import ApprovalRecord
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.modes.loop.approvals import dump_approvals, list_approvals
from relook.workflows.modes.loop.bugs import Bug
from relook.workflows.modes.loop.config import LoopRun
from relook.workflows.modes.loop.grades import Grade, list_head_grades
from relook.workflows.modes.loop.reviewing import get_defect_class, list_blocking_findings
from relook.workflows.modes.loop.rounds import Round
from relook.workflows.modes.loop.usability import list_open_bugs


class Approach(Record, name="loop.approach"):
    """The builder's revised approach. Its field names are keys of the JSON report."""

    why_it_failed: str
    approach: str


class BuildContext(Value):
    round: int
    failures: tuple[Grade, ...]  # Every grade that is not a pass.
    findings: tuple[TrackedFinding, ...]
    defect_classes: dict[str, list[str]]  # Defect class to the ids of its findings.
    bugs: tuple[Bug, ...]
    earlier_rounds: tuple[str, ...]
    approach: str | None
    approvals: tuple[ApprovalRecord, ...]

    @classmethod
    def from_run(cls, run: LoopRun) -> Self:
        findings = list_blocking_findings(run)
        defect_classes = defaultdict(list)
        for tracked in findings:
            defect_classes[get_defect_class(tracked)].append(tracked.id)
        revised = run.record(Approach)
        return cls(
            round=run.get_spent("rounds"),
            failures=tuple(grade for grade in list_head_grades(run) if grade.status != "passed"),
            findings=tuple(findings),
            defect_classes=defect_classes,
            bugs=list_open_bugs(run),
            earlier_rounds=tuple(map(str, run.list_records(Round))),
            approach=revised.approach if revised else None,
            approvals=list_approvals(run),
        )

    def to_task_fields(self) -> dict[str, Any]:
        return {
            "round": self.round,
            "failures": [grade.to_task_item() for grade in self.failures],
            "findings": [tracked.to_task_item() for tracked in self.findings],
            "defect_classes": self.defect_classes,
            "bugs": self.bugs,
            "attempts": self.earlier_rounds,
            "approach": self.approach,
            "decisions": dump_approvals(self.approvals),
        }
