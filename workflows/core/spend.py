"""Describes what a run's calls have used."""

from typing import Protocol

from relook.workflows.core.text import format_count


class SpendTotals(Protocol):
    """An amount that no provider has reported is None."""

    @property
    def calls(self) -> int: ...
    @property
    def input_tokens(self) -> int | None: ...
    @property
    def output_tokens(self) -> int | None: ...
    @property
    def cost_usd(self) -> float | None: ...
    @property
    def calls_without_cost(self) -> int: ...


def format_spend(spend: SpendTotals) -> str:
    parts = [format_count(spend.calls, "call")]
    if spend.input_tokens is not None or spend.output_tokens is not None:
        token_count = (spend.input_tokens or 0) + (spend.output_tokens or 0)
        parts.append(format_count(token_count, "token"))
    if spend.cost_usd is not None:
        parts.append(f"${spend.cost_usd:.2f}")
    if spend.calls_without_cost:
        parts.append(f"cost unknown for {format_count(spend.calls_without_cost, 'call')}")
    return ", ".join(parts)
