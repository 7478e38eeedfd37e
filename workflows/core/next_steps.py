"""What the user should do next with a run. The terminal, `status` and the reports all show it.

`relook status` imports this module, so it needs only the standard library.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from relook.engine.budgets import GLOBAL_BUDGETS
from relook.engine.status import Code, Status
from relook.workflows.core.text import format_code_span


@dataclass(frozen=True)
class NextStep:
    """One piece of advice. The field names are keys of the JSON report."""

    description: str  # A sentence without its full stop.
    command: str | None = None

    def format_sentence(self) -> str:
        if self.command is None:
            return f"{self.description}."
        return f"{self.description}: {format_code_span(self.command)}"


def list_next_steps(
    status: Mapping[str, Any], mode_steps: Iterable[NextStep] = ()
) -> list[NextStep]:
    """Return the steps for the run with the status object `status`, the most urgent first.

    `mode_steps` are those that follow from the findings and checks, which `status` lacks.
    """
    return [*_iter_continuation_steps(status), *mode_steps, *_iter_apply_steps(status)]


def format_resume_command(
    status: Mapping[str, Any], *flags: str, mode_budget_names: Iterable[str] = ()
) -> str:
    """Return a `resume` command that raises each exhausted budget, or it would stop again at once.

    It considers the global budgets and `mode_budget_names`.
    """
    arguments = ["relook", "resume", status["id"], *flags]
    for name in (*(budget.name for budget in GLOBAL_BUDGETS), *mode_budget_names):
        spent, limit = status["budgets"][name]["spent"], status["budgets"][name]["limit"]
        if limit is not None and spent >= limit:
            arguments.append(f"--budget {name}={compute_raised_limit(spent)}")
    return " ".join(arguments)


def compute_raised_limit(spent: float) -> int:
    return max(1, math.ceil(2 * spent))


def _iter_continuation_steps(status: Mapping[str, Any]) -> Iterator[NextStep]:
    match status["status"]:
        case Status.RUNNING:
            yield NextStep("To follow the run", f"relook watch {status['id']}")
        case Status.INTERRUPTED | Status.STOPPED:
            yield NextStep("To continue", format_resume_command(status))
        case Status.WAITING if status.get("answer_with"):
            yield NextStep("To answer", status["answer_with"])
        case Status.REFUSED:
            yield NextStep("To see why it was refused", f"relook logs {status['id']}")
        case Status.FINISHED if status.get("retry_with"):
            # A loop's retry grades the same commit again, so it helps only a transient failure.
            is_failed_loop = (status["mode"], status["outcome"]) == ("loop", "failed")
            purpose = "repeat the failed evals" if is_failed_loop else "retry incomplete work"
            yield NextStep(f"To {purpose}", status["retry_with"])


def _iter_apply_steps(status: Mapping[str, Any]) -> Iterator[NextStep]:
    if not status.get("head") or status["head"] == status.get("applied"):
        return
    apply_command = f"relook apply {status['id']}"
    if status["status"] == Status.FINISHED and status["code"] == Code.PASSED:
        yield NextStep("To bring the changes into your checkout", apply_command)
    elif status["status"] in (Status.FINISHED, Status.WAITING):
        yield NextStep("To read the changes so far", f"relook diff {status['id']}")
        yield NextStep("To take them, although the run has not passed", apply_command)
