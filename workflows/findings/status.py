"""The statuses that a finding can have, in any mode. Reports show these values."""

from enum import StrEnum


class FindingStatus(StrEnum):
    UNVERIFIED = "unverified"
    OPEN = "open"  # Not yet fixed, or not yet given a disposition.
    ESTABLISHED = "established"  # Verified as real, in a mode that fixes nothing.
    UNRESOLVED = "unresolved"  # The verifier could not tell, in a mode that fixes nothing.
    PARKED = "parked"  # The workers could not fix it, or could not tell whether it is real.
    REFERRED = "referred"  # For the user to judge, and never given to the fixer.
    RESIDUAL = "residual"  # Too minor for the gate to require a repair.
    NOT_INTRODUCED = "not introduced"  # Older than the reviewed change.

    # The author's dispositions.
    ACCEPTED = "accepted"
    ACCEPTED_WITH_VARIATION = "accepted-with-variation"
    DEFERRED = "deferred"
    UNCONFIRMED = "unconfirmed"
    REJECTED = "rejected"

    FIXED = "fixed"
    REPAIRED = "repaired"  # By the gate's one repair, which has no second review.
    RESOLVED = "resolved"  # Gone, through the fix of another finding.
    DUPLICATE = "duplicate"  # Real, and fixed together with another.
    REFUTED = "refuted"
    INTENDED = "intended"  # The verifier found that the author asked for this behavior.
    HARMLESS = "harmless"  # The verifier found it true, but without any consequence.
    DISMISSED = "dismissed"  # By the user.

    @property
    def is_open(self) -> bool:
        """Whether a finding with this status still needs the user's attention."""
        return self not in CLOSED_STATUSES


CLOSED_STATUSES = frozenset(
    {
        FindingStatus.REJECTED,
        FindingStatus.FIXED,
        FindingStatus.REPAIRED,
        FindingStatus.RESOLVED,
        FindingStatus.DUPLICATE,
        FindingStatus.REFUTED,
        FindingStatus.INTENDED,
        FindingStatus.HARMLESS,
        FindingStatus.DISMISSED,
    }
)
