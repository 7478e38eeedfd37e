"""What the author writes before any code, with the field names of the worker protocol."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from relook.engine.values import Text
from relook.workflows.core.replies import ReplyModel
from relook.workflows.modes.ultimate.shell_patterns import is_always_successful, is_exit_code_masked


def _validate_check_command(command: str) -> str:
    if is_always_successful(command) or is_exit_code_masked(command):
        raise ValueError("this command cannot fail, so it checks nothing")
    return command


class RequestFrame(ReplyModel):
    """The author's interpretation of the request."""

    restatement: Text = Field(description="The request, in one line")
    deliverable: Literal["code", "artifact", "decision"]
    acceptance: Text = Field(description="What can be observed once it is done and right")


class DecisionRisk(ReplyModel):
    """The attributes of a decision that the author and the reviewer each assess."""

    confidence: Literal["high", "medium", "low"]
    origin: Literal["forced-by-request", "inferred-from-codebase", "invented-by-agent"]
    blast_radius: Literal["local", "module", "system", "data-loss-or-security"]


class Decision(DecisionRisk):
    chosen: Text
    alternatives: list[Text] = Field(description="Those that you really considered; empty if none")
    why: Text
    critical: bool = Field(
        description="It touches auth, money, a migration, concurrency, memory layout, a public API"
        " or security"
    )
    surfaces: str = Field("", description="When a mistake in it would show")
    reverses: str | None = Field(None, description="The id of the decision that it replaces")


class PlanStep(ReplyModel):
    action: Text
    files: list[str]
    result: Text = Field(description="What can be observed after it")
    check: Annotated[Text, AfterValidator(_validate_check_command)] = Field(
        description="A shell command that exits with 0 only if the step is right"
    )
    fails_when: Text = Field(description="A mistake that the check would catch")
    hazard: str | None = Field(
        None, description="Null, unless the step is destructive or outward-facing: then how"
    )


class ImplementationPlan(ReplyModel):
    """The steps and their context. Its key in tasks and replies is `blueprint`."""

    grounding: list[Text] = Field([], description="The facts that it rests on, each with file:line")
    unknowns: list[Text] = []
    steps: list[PlanStep]
    risks: list[Text] = []
    out_of_scope: list[Text] = []

    @property
    def numbered_steps(self) -> list[tuple[int, PlanStep]]:
        """Each step with its number, starting at 1."""
        return list(enumerate(self.steps, 1))
