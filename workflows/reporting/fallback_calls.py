"""Lists the calls that a fallback took in place of a role's provider."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from relook.engine.run import RunView
from relook.workflows.core.agent_job import AgentJob
from relook.workflows.core.run_config import RoleAssignment
from relook.workflows.core.text import format_count
from relook.workflows.reporting.model import FallbackCall, Section, make_table


def list_fallback_calls(run: RunView[Any]) -> list[FallbackCall]:
    calls = []
    for job, attempts in run.list_attempts_by_job():
        if not isinstance(job, AgentJob):
            continue
        assigned_provider = run.plan.role_assignments[job.role_name].provider
        calls += [
            FallbackCall(
                attempt=attempt.id,
                label=attempt.label,
                role=job.role_name,
                provider=attempt.provider,
                model=attempt.model,
                replaced_provider=assigned_provider,
                failure=attempt.failure,
            )
            for attempt in attempts
            if attempt.provider and attempt.provider != assigned_provider
        ]
    return calls


def describe_fallback_calls(calls: Sequence[FallbackCall]) -> list[str]:
    """Return one line of the summary for each provider that was replaced."""
    counts = Counter((call.provider, call.replaced_provider) for call in calls)
    return [
        f"The fallback {provider} took {format_count(count, 'call')} while {replaced_provider} was"
        " at its limit."
        for (provider, replaced_provider), count in counts.items()
    ]


def build_fallback_sections(calls: Sequence[FallbackCall]) -> list[Section]:
    rows = [
        [
            call.attempt,
            call.label,
            call.role,
            RoleAssignment(provider=call.provider, model=call.model),
            call.replaced_provider,
            call.failure,
        ]
        for call in calls
    ]
    columns = ["Attempt", "Job", "Role", "Fallback", "In place of", "Failure"]
    return [Section(title="Fallback calls", blocks=make_table(columns, rows))] if calls else []
