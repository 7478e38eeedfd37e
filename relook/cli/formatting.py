"""Formats the parts of a status and the events of a run log as plain text."""

import time
from collections.abc import Mapping
from typing import Any

from relook.application.run_status import BudgetStatus, RateLimitStatus
from relook.workflows.core.text import format_one_line

MAX_DETAIL_LENGTH = 300
# These keys are values of the log, written out because importing its enums would be slow.
EVENT_DISPLAY_NAMES = frozendict(landed="completed")
RECOVERY_DESCRIPTIONS = frozendict(
    {
        "retry": "retrying",
        "relaunch": "it will run again",
        "wait": "waiting",
        "stop": "stopping",
        "give-up": "giving up",
    }
)


def format_timestamp(epoch_seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(epoch_seconds))


def format_budgets(budgets: Mapping[str, BudgetStatus]) -> str:
    """Return the spent amount and the limit of each budget that has a limit."""
    return ", ".join(
        f"{name} {round(budget.spent, 2):g} of {budget.limit:g}"
        for name, budget in budgets.items()
        if budget.limit is not None
    )


def format_worker(label: str, provider: str | None, host: str | None) -> str:
    text = f"{label} ({provider})" if provider else label
    return format_one_line(f"{text} on {host}" if host else text)


def format_rate_limit(rate_limit: RateLimitStatus) -> str:
    provider = format_one_line(rate_limit.provider)
    return f"{provider} is at its limit until {format_timestamp(rate_limit.until)}"


def get_event_name(event: Mapping[str, Any]) -> str:
    """Return the word that is shown for the type of `event`."""
    event_type = str(event["event"])
    return EVENT_DISPLAY_NAMES.get(event_type, event_type)


def format_event(event: Mapping[str, Any]) -> str | None:
    """Return the progress line for `event`, or None if progress output omits it."""
    worker = format_worker(event.get("label", ""), event.get("provider"), event.get("host"))
    match name := get_event_name(event):
        case "entered":
            return f"-> {event['state']}"
        case "launched" | "adopted" | "completed" if event["attempt"]:
            return f"   {name} {worker}"
        case "prepared":
            return f"   prepared {worker}: {format_one_line(event['detail'], MAX_DETAIL_LENGTH)}"
        case "failed":
            cause = format_one_line(f"{event['kind']}: {event['detail']}", MAX_DETAIL_LENGTH)
            return f"   failed {worker}, {RECOVERY_DESCRIPTIONS[event['remedy']]}: {cause}"
        case "paused":
            return f"   {format_rate_limit(RateLimitStatus(event['provider'], event['until']))}"
        case "draining":
            return "   draining: running workers will finish. Ctrl-C twice, or `cancel`, ends them"
    return None


def format_progress_line(event: Mapping[str, Any]) -> str | None:
    """Return `format_event(event)` after the current time."""
    line = format_event(event)
    return f"{time.strftime('%H:%M:%S')} {line}" if line else None
