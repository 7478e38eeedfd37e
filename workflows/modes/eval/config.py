"""The configuration of an `eval` run: its cases, and their labels."""

from enum import StrEnum

from relook.engine.run import RunView
from relook.engine.values import Value
from relook.workflows.core.run_config import Rule
from relook.workflows.findings.model import Severity
from relook.workflows.review.reviewer_config import MultiReviewerConfig

JUDGE = "judge"
MAX_CASE_COUNT = 500
MAX_LABEL_COUNT = 100  # For each case.


class LabelKind(StrEnum):
    DEFECT = "defect"  # A reviewer must report it.
    OPTIONAL = "optional"  # Reporting it is neither right nor wrong.
    REJECTED = "rejected"  # A claim that is known to be false.


class LineRange(Value):
    """Lines of a file in a case's head commit."""

    file: str
    line_start: int
    line_end: int

    @property
    def line_count(self) -> int:
        return self.line_end - self.line_start + 1


class Label(Value):
    """What is known about a case. Without `locations`, only a judge can match a finding to it."""

    description: str = ""
    locations: tuple[LineRange, ...] = ()  # A finding at any one of them matches.
    kind: LabelKind = LabelKind.DEFECT


class Case(Value):
    """The change from `base` to `head`. Reviewers never see its `id` or `labels`."""

    id: str
    base: str
    head: str
    labels: tuple[Label, ...] = ()  # A control has none.
    intent: str | None = None
    # As `review` would read them, from the user's config and from `base`.
    rules: tuple[Rule, ...] = ()
    exclude: tuple[str, ...] = ()

    @property
    def defect_count(self) -> int:
        return sum(label.kind == LabelKind.DEFECT for label in self.labels)

    @property
    def needs_judge(self) -> bool:
        return not all(label.locations for label in self.labels)


class EvalRunConfig(MultiReviewerConfig):
    """Its `target` is an empty commit, since each case has its own."""

    cases: tuple[Case, ...]
    credits: tuple[str, ...] = ()  # The attribution of each public label set.
    min_severity: Severity = Severity.MINOR  # Less severe findings are not scored.


EvalRun = RunView[EvalRunConfig]
