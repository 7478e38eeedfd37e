"""The history of build rounds, and the stopping rules that depend on it."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, override

from relook.engine.values import Record
from relook.workflows.modes.loop.config import LoopRun

MAX_FIX_COUNT = 2  # Distinct fixes for one failure.
MAX_REPEAT_COUNT = 2  # Consecutive rounds without progress. The builder is told after the first.


class Round(Record, name="loop.round"):
    number: int
    summary: str
    commit: str | None  # None if nothing was changed.
    fingerprint: str  # Of its diff.
    is_distinct: bool  # It made a commit whose tree and diff are both new.
    excluded_paths: tuple[str, ...] = ()  # The builder's edits to these are in no commit.
    disputes: dict[str, str] = {}  # Eval id to the reason why the builder calls it defective.
    is_bug_fix: bool = False  # It addresses bugs from the usability test.
    failures: tuple[str, ...] | None = None  # The keys of what remained to fix. None until graded.

    @property
    @override
    def key(self) -> str:
        return str(self.number)

    @override
    def __str__(self) -> str:
        cause = "repeated an earlier diff" if self.commit else "changed nothing"
        caveat = "" if self.is_distinct else f" (no progress: it {cause})"
        return f"round {self.number}{caveat}: {self.summary}"

    def to_report_item(self) -> dict[str, Any]:
        return {
            "number": self.number,
            "summary": self.summary,
            "commit": self.commit,
            "fingerprint": self.fingerprint,
            "is_distinct": self.is_distinct,
            "left_out": self.excluded_paths,
            "disputes": self.disputes,
            "is_bug_fix": self.is_bug_fix,
            "failures": self.failures,
        }


def has_built(run: LoopRun) -> bool:
    return run.get_spent("rounds") > 0


def has_third_round_failed(run: LoopRun) -> bool:
    """Return whether three rounds are complete. Only ask once another round is known to be due."""
    return len(run.list_records(Round)) == 3


def find_persistent_failures(rounds: Sequence[Round]) -> dict[str, int]:
    """Return each failure that remains after a distinct fix, with the number of such fixes."""
    graded_rounds = [round_ for round_ in rounds if round_.failures is not None]
    if not graded_rounds:
        return {}
    fix_counts: Counter[str] = Counter()
    for previous_round, fix_round in pairwise(graded_rounds):
        if fix_round.is_distinct:
            fix_counts.update(previous_round.failures or ())
    remaining_failures = graded_rounds[-1].failures or ()
    return {failure: fix_counts[failure] for failure in remaining_failures if fix_counts[failure]}


def find_lack_of_progress(run: LoopRun) -> str | None:
    """Return the reason why another round is unlikely to help, or None."""
    rounds = run.list_records(Round)
    for failure, fix_count in find_persistent_failures(rounds).items():
        if fix_count >= MAX_FIX_COUNT:
            return f"the same failure remains after {fix_count} distinct fixes: {failure}"
    recent_rounds = rounds[-MAX_REPEAT_COUNT:]
    has_progress = any(round_.is_distinct for round_ in recent_rounds)
    if len(recent_rounds) == MAX_REPEAT_COUNT and not has_progress:
        return f"no progress: {MAX_REPEAT_COUNT} rounds in a row changed nothing or repeated a diff"
    return None
