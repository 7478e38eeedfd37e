"""The `confirm` state, which runs reproducers on the head and has the test edits judged."""

from relook.engine.jobs import AnyJob
from relook.workflows.modes.fix import batching, judging, proving
from relook.workflows.modes.fix.config import FixRun


def has_fixes_to_confirm(run: FixRun) -> bool:
    """Wait for a round's last batch, or else sequential fixes would take quadratic time."""
    return not batching.can_start_batch(run) and bool(create_confirmation_jobs(run))


def create_confirmation_jobs(run: FixRun) -> list[AnyJob]:
    return [*judging.create_judge_jobs(run), *proving.create_head_jobs(run)]


def record_confirmations(run: FixRun) -> None:
    judging.record_judgements(run)
    proving.record_head_results(run)
