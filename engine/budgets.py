"""Budgets: their declarations, their limits, and the tracker that enforces them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from relook.engine.errors import InvalidRequestError


@dataclass(frozen=True)
class Budget:
    name: str
    default: float | None  # None is unlimited.
    cap: float | None = None  # No setting can exceed it.
    is_integer: bool = True


RETRIES = Budget("retries", 2)  # For each job. A graph that omits it has no retries.
# Every graph has these. Once one is exhausted, no billed attempt starts.
GLOBAL_BUDGETS = (
    Budget("calls", None),
    Budget("hours", None, is_integer=False),
    Budget("tokens", None),
    Budget("usd", None, is_integer=False),
)


def validate_limits(
    budgets: Mapping[str, Budget], requested_limits: Mapping[str, float]
) -> dict[str, float]:
    """Return `requested_limits`, or raise `InvalidRequestError` if `budgets` does not allow one."""
    for name, limit in requested_limits.items():
        if name not in budgets:
            raise InvalidRequestError(
                f"there is no budget {name!r}; this mode has {', '.join(budgets)}",
                code="unknown-budget",
            )
        budget = budgets[name]
        if not 0 <= limit < math.inf or (budget.is_integer and limit % 1):
            expected = "a whole number" if budget.is_integer else "a number"
            raise InvalidRequestError(
                f"the {name} budget must be {expected}, 0 or more, not {limit:g}",
                code="invalid-budget",
            )
        if budget.cap is not None and limit > budget.cap:
            raise InvalidRequestError(
                f"the {name} budget has a hard cap of {budget.cap:g}; {limit:g} exceeds it",
                code="budget-above-cap",
            )
    return dict(requested_limits)


def compute_initial_limits(
    budgets: Mapping[str, Budget], requested_limits: Mapping[str, float]
) -> dict[str, float | None]:
    """Return the limit of each of `budgets`: the requested one, or else its default."""
    defaults = {name: budget.default for name, budget in budgets.items()}
    return defaults | validate_limits(budgets, requested_limits)


class BudgetTracker:
    """Buffers charges until the store commits them together with the work that they pay for."""

    def __init__(self, limits: Mapping[str, float | None], spent: Mapping[str, float]) -> None:
        self.limits = dict(limits)
        self.spent = dict(spent)
        self._unsaved_names: set[str] = set()

    def get_limit(self, name: str) -> float:
        """Return the limit of the budget `name`, which is infinity if it has none."""
        limit = self.limits[name]
        return math.inf if limit is None else limit

    def get_remaining(self, name: str) -> float:
        return self.get_limit(name) - self.spent[name]

    def charge_budget(self, name: str, amount: float = 1) -> None:
        self.raise_high_water_mark(name, self.spent[name] + amount)

    def raise_high_water_mark(self, name: str, total: float) -> None:
        """Set the spent amount of `name` to `total`, unless it is already higher.

        This suits the hours passed, or the most retries that any one job has had.
        """
        if total > self.spent[name]:
            self.spent[name] = round(total, 9)  # Ten charges of 0.1 must add up to 1.
            self._unsaved_names.add(name)

    def find_exhausted_budget(self) -> str | None:
        """Return the name of the first of `GLOBAL_BUDGETS` that has reached its limit, or None."""
        names = (budget.name for budget in GLOBAL_BUDGETS)
        return next((name for name in names if self.get_remaining(name) <= 0), None)

    def pop_unsaved_totals(self) -> dict[str, float]:
        """Return the spent amount of each budget that has changed since the last call."""
        names, self._unsaved_names = self._unsaved_names, set()
        return {name: self.spent[name] for name in names}
