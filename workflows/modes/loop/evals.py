"""The model of evals. Its field names are the keys of the user's evals file."""

from collections import Counter
from enum import StrEnum
from typing import Self

from pydantic import Field, model_validator

from relook.engine.values import Text, Value
from relook.workflows.core.input_files import Patterns

MAX_TRIAL_COUNT = 20


class RiskTier(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"


def get_highest_tier(*tiers: RiskTier | None) -> RiskTier | None:
    return max(filter(None, tiers), key=list(RiskTier).index, default=None)


class Eval(Value):
    """An acceptance test, graded by a shell `command` or by a model that judges a `rubric`."""

    id: Text
    description: str = ""
    command: Text | None = None
    rubric: Text | None = None
    hard: bool = True  # If false, it only contributes its `weight` to the soft score.
    weight: float = Field(default=1, gt=0, allow_inf_nan=False)
    trials: int = Field(default=1, ge=1, le=MAX_TRIAL_COUNT)
    min_passes: int | None = Field(default=None, ge=1)  # None means every trial.
    rollback: bool = False  # It shows that the change can be undone.

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if (self.command is None) == (self.rubric is None):
            raise ValueError("give either a `command` or a `rubric`")
        if self.required_pass_count > self.trials:
            raise ValueError("`min_passes` cannot be more than `trials`")
        if self.hard and self.weight != 1:
            raise ValueError("only a soft eval has a `weight`: add `hard = false`")
        if self.rollback and not self.hard:
            raise ValueError("a `rollback` eval must be hard")
        return self

    @property
    def required_pass_count(self) -> int:
        return self.min_passes or self.trials

    @property
    def grader(self) -> str:
        """The command, or else the rubric with a prefix that identifies it."""
        return self.command or f"rubric: {self.rubric}"

    def describe_criteria(self) -> str:
        """Return, for example, "soft, weight 2, 2 of 3 trials"."""
        criteria = ["hard" if self.hard else f"soft, weight {self.weight:g}"]
        if self.trials > 1:
            criteria.append(f"{self.required_pass_count} of {self.trials} trials")
        if self.rollback:
            criteria.append("rollback")
        return ", ".join(criteria)


class EvalSuite(Value):
    """The evals, and the settings that decide between a pass and a failure."""

    eval: tuple[Eval, ...] = ()  # Singular, since each is an `[[eval]]` table.
    threshold: float | None = Field(default=None, gt=0, le=1)  # The lowest passing soft score.
    risk: RiskTier | None = None  # The lowest tier that the run may assume.
    frozen: Patterns = ()
    editable: Patterns = ()

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        for eval_id, count in Counter(eval_.id for eval_ in self.eval).items():
            if count > 1:
                raise ValueError(f"two evals have the id {eval_id!r}")
        if self.threshold is None and not all(eval_.hard for eval_ in self.eval):
            raise ValueError("soft evals need a `threshold`, above 0 and at most 1")
        return self

    @property
    def commands(self) -> list[str]:
        return [eval_.command for eval_ in self.eval if eval_.command]

    def needs_rollback_eval(self, tier: RiskTier | None) -> bool:
        """Return whether `tier` requires a rollback eval, and the suite has none."""
        return tier == RiskTier.HIGH and not any(eval_.rollback for eval_ in self.eval)

    def replace_and_validate(self, **changes: object) -> Self:
        """Return a copy with the field `changes`. Raises `ValidationError` if it is invalid."""
        return self.model_validate(dict(self) | changes)
