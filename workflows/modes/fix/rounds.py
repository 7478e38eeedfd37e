"""The review rounds of a run, and the final review of the fixes that follow its last round."""

from relook.engine.values import Record
from relook.workflows.modes.fix.config import FixRun


class FinalReview(Record, name="fix.final-review"):
    """The latest review that the `rounds` budget did not pay for."""

    round_count: int  # The rounds that were spent before it.


def get_round_number(run: FixRun) -> int:
    """Return the number of reviews that have started, including final ones."""
    return run.get_spent("rounds") + run.get_spent("final-reviews")


def has_remaining_rounds(run: FixRun) -> bool:
    return run.get_remaining("rounds") >= 1


def has_had_final_review(run: FixRun) -> bool:
    """Return whether no review could follow another fix. A larger `rounds` budget changes that."""
    final_review = run.record(FinalReview)
    is_latest = final_review is not None and final_review.round_count == run.get_spent("rounds")
    return is_latest and not has_remaining_rounds(run)
