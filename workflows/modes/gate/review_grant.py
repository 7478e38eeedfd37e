"""A unit's grant of one review and one repair, with the record of how they were used."""

import operator
from typing import Literal, Self

from pydantic import Field, model_validator

from relook.engine.values import Record, Value
from relook.workflows.findings.reproducers import ReproductionOutcome
from relook.workflows.modes.gate.assurance import AssuranceEntry
from relook.workflows.modes.gate.receipt import Receipt, ReviewSummary

FAILED_CHECKS_PREFIX = "the repair fails the checks"
FIXER_REPAIR = "fixer"  # The `repair_source` of a repair that a worker makes.

Outcome = Literal[
    "accept", "accept-with-findings", "block", "incomplete", "closed", "returned-to-owner"
]


class RepairProof(Value):
    """What the reproducer of the finding `id` showed. The JSON report shows these field names."""

    id: str
    baseline_error: str | None  # Why it does not show the defect on the candidate.
    outcome: ReproductionOutcome  # On the repair, as is `output`.
    output: str

    @property
    def prevents_closure(self) -> bool:
        return not self.baseline_error and self.outcome != ReproductionOutcome.PASSED


class Closure(Value):
    """A repair commit and its check results. The JSON report shows these field names."""

    commit: str
    tree: str
    changed_paths: tuple[str, ...]
    tests: tuple[AssuranceEntry, ...]
    proofs: tuple[RepairProof, ...] = Field(default=(), exclude_if=operator.not_)
    # The files in which it undoes the whole change.
    reverted_paths: tuple[str, ...] = Field(default=(), exclude_if=operator.not_)


class GateResult(Value):
    outcome: Outcome
    blocker: str | None = None  # Why the outcome is not a pass.
    closure: Closure | None = None  # Set if a repair was validated, whether or not it passed.
    partial_review: ReviewSummary | None = None  # Set if the review is incomplete.

    @property
    def has_failed_checks(self) -> bool:
        """Whether only its checks rejected the repair, so that they may be run again."""
        return self.outcome == "returned-to-owner" and (self.blocker or "").startswith(
            FAILED_CHECKS_PREFIX
        )


class ReviewGrant(Record, name="gate.review-grant"):
    """One granted review. `receipt`, `repair_source` and `result` are each written only once.

    The exception is a result with failed checks, which the same run may replace.
    """

    run_id: str
    run_directory: str | None = None
    baseline_commit: str
    candidate_commit: str
    candidate_tree: str
    receipt: Receipt | None = None
    repair_source: str | None = None  # `FIXER_REPAIR`, or the commit that the user submitted.
    result: GateResult | None = None

    @model_validator(mode="after")
    def _validate_receipt_digest(self) -> Self:
        if self.receipt and self.receipt.digest != self.receipt.compute_digest():
            raise ValueError("the receipt does not match its digest")
        return self

    @property
    def is_transferable(self) -> bool:
        """Whether another run can continue it without repeating a review or a repair."""
        return bool(self.receipt and not self.repair_source and not self.result)

    def is_superseded_tree(self, tree: str) -> bool:
        """Return whether `tree` is the reviewed one, and the user has submitted a repair of it.

        Such a repair passes only the commit that contains it, never the reviewed commit.
        """
        return self.repair_source not in (None, FIXER_REPAIR) and tree == self.candidate_tree

    def can_replace(self, stored: ReviewGrant) -> bool:
        """Return whether this grant keeps every write-once field of `stored`, and may own it."""
        keeps_written_fields = (
            stored.receipt in (None, self.receipt)
            and stored.repair_source in (None, self.repair_source)
            and (
                not stored.result or stored.result == self.result or stored.result.has_failed_checks
            )
        )
        return keeps_written_fields and (self.run_id == stored.run_id or stored.is_transferable)


class Amendment(Value):
    """The user's decision to end `previous_grant` and allow another review."""

    reason: str
    granted_by: str
    granted_at: str  # In ISO 8601 format.
    previous_grant: ReviewGrant
