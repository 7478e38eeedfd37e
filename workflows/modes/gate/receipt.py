"""The review receipt. Its keys and its digest are a public format, so no field may be renamed."""

import hashlib
import json
import operator
from typing import Any, Literal, Self

from pydantic import Field

from relook.engine.values import Value, dump_fields, replace_fields
from relook.workflows.findings.location import NO_LOCATION, RemovedLines
from relook.workflows.findings.model import Finding
from relook.workflows.findings.reproducers import Reproducer
from relook.workflows.findings.status import FindingStatus
from relook.workflows.modes.gate.assurance import Assurance
from relook.workflows.modes.gate.findings import (
    GateVerdict,
    TrackedGateFinding,
    derive_verdict,
    select_serious_findings,
)


def _include_fields(names: str, **nested_fields: object) -> dict[str, Any]:
    """Return a pydantic `include` tree with the space-separated `names` and `nested_fields`."""
    return dict.fromkeys(names.split(), True) | nested_fields


_FINDING_FIELDS_V1 = {
    "__all__": _include_fields(
        "file line_start line_end quote severity consequence failure direction defect_class id"
        " priority location quote_check reachability seit_refs fixable repair_target write_set",
        reproduction=_include_fields("argv cwd expect"),
    )
}
_ENTRY_FIELDS_V1 = {"__all__": _include_fields("id command result")}
# The fields that version 1 of the digest covers. Receipts are stored in users' git refs, so this
# never changes. To cover a new field, add a version, and name it in the receipt.
DIGEST_FIELDS_V1 = _include_fields(
    "changed_paths reviewed unread skipped kind run unit cadence author reviewer"
    " baseline_revision candidate_ref candidate_revision candidate_digest verdict blocker"
    " write_set closure_checks",
    findings=_FINDING_FIELDS_V1,
    not_introduced=_FINDING_FIELDS_V1,
    assurance=_include_fields(
        "issuer candidate_revision baseline_revision receipt_kind verdict",
        commands=_ENTRY_FIELDS_V1,
        rows=_ENTRY_FIELDS_V1,
    ),
    coverage_assist=_include_fields("status gap detail excluded"),
)
_FINDING_FIELDS_V2 = {
    "__all__": _FINDING_FIELDS_V1["__all__"]
    | {
        "reproducer": _include_fields(
            "command expected_failure", files={"__all__": _include_fields("path content")}
        )
    }
}
# Version 2 adds the reproducers. A receipt without one keeps version 1.
DIGEST_FIELDS_V2 = DIGEST_FIELDS_V1 | _include_fields(
    "digest_version", findings=_FINDING_FIELDS_V2, not_introduced=_FINDING_FIELDS_V2
)


class ReceiptFinding(Finding):
    """The serialized form of a `TrackedGateFinding`. It has no status, since that changes later."""

    id: str
    priority: str
    location: str
    quote_check: str
    reachability: str
    seit_refs: tuple[str, ...]
    fixable: bool
    repair_target: str
    write_set: tuple[str, ...]
    reproducer: Reproducer | None = Field(default=None, exclude_if=operator.not_)
    # The digest does not cover it.
    removed_from: RemovedLines | None = Field(default=None, exclude_if=lambda lines: not lines)

    @classmethod
    def from_tracked(cls, tracked: TrackedGateFinding) -> Self:
        finding = tracked.finding
        return cls(
            **finding.model_dump(),
            **dump_fields(tracked, "id", "reachability", "seit_refs", "write_set"),
            reproducer=tracked.reproducer,
            priority=tracked.priority,
            location=finding.source_location,
            quote_check=tracked.location.quote_check,
            removed_from=tracked.location.removed_from,
            fixable=tracked.is_fixable,
            repair_target=finding.direction or finding.consequence,
        )

    def to_tracked(self, status: FindingStatus) -> TrackedGateFinding:
        """Return the finding with `status`. Its location has no context lines."""
        return TrackedGateFinding(
            **dump_fields(self, "id", "reachability", "seit_refs", "write_set"),
            status=status,
            finding=Finding(**dump_fields(self, *Finding.model_fields)),
            location=replace_fields(
                NO_LOCATION, quote_check=self.quote_check, removed_from=self.removed_from
            ),
            is_fixable=self.fixable,
            reproducer=self.reproducer,
        )


class CoverageAssistResult(Value):
    """Whether coverage assist ran, and which files it would have excluded."""

    status: Literal["INACTIVE", "READY", "UNAVAILABLE"] = "INACTIVE"
    gap: Literal["typed_capability_gap"] | None = None
    detail: str | None = None  # Why it is unavailable.
    excluded: dict[str, str] = {}  # Path to reason. These files are reviewed regardless.


class ReviewSummary(Value):
    """The findings and the coverage of a review, which may be incomplete."""

    findings: tuple[ReceiptFinding, ...] = ()
    not_introduced: tuple[ReceiptFinding, ...] = ()
    changed_paths: tuple[str, ...] = ()
    reviewed: tuple[str, ...] = ()
    unread: dict[str, str] = {}  # Path to reason.
    skipped: dict[str, str] = {}  # Path to reason.

    @property
    def has_reproducers(self) -> bool:
        return any(finding.reproducer for finding in (*self.findings, *self.not_introduced))

    def list_introduced_findings(self) -> list[TrackedGateFinding]:
        """Return the findings that count towards the verdict, with the status OPEN."""
        return [item.to_tracked(FindingStatus.OPEN) for item in self.findings]

    def list_serious_findings(self) -> list[TrackedGateFinding]:
        return select_serious_findings(self.list_introduced_findings())

    def list_preexisting_findings(self) -> list[TrackedGateFinding]:
        """Return the findings that the baseline already had."""
        return [item.to_tracked(FindingStatus.NOT_INTRODUCED) for item in self.not_introduced]


class Receipt(ReviewSummary):
    """The immutable record of a complete review."""

    kind: Literal["review_receipt"] = "review_receipt"
    run: str
    unit: str
    cadence: str
    author: str
    reviewer: str
    baseline_revision: str
    candidate_ref: str
    candidate_revision: str
    candidate_digest: str  # The id of the candidate's tree.
    assurance: Assurance
    coverage_assist: CoverageAssistResult
    verdict: GateVerdict
    blocker: str | None
    write_set: tuple[str, ...]
    closure_checks: tuple[str, ...]
    digest_version: Literal[1, 2] = Field(default=1, exclude_if=lambda version: version == 1)
    digest: str = ""

    @property
    def digest_fields(self) -> dict[str, Any]:
        """The content selects them, so that a reproducer cannot be added outside the digest."""
        return DIGEST_FIELDS_V2 if self.has_reproducers else DIGEST_FIELDS_V1

    def compute_digest(self) -> str:
        """Return the SHA-256 of `digest_fields`, as canonical JSON."""
        covered_fields = self.model_dump(mode="json", include=self.digest_fields)
        canonical_json = json.dumps(covered_fields, sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(canonical_json.encode()).hexdigest()

    def to_document(self) -> dict[str, Any]:
        """Return the content of receipt.json: the digest, and exactly the fields that it covers."""
        return self.model_dump(mode="json", include=self.digest_fields | {"digest": True})


def build_receipt(summary: ReviewSummary, **fields: Any) -> Receipt:
    """Return the receipt of a complete review, with its verdict, write set and digest.

    `fields` are the remaining fields of `Receipt`.
    """
    verdict, blocker = derive_verdict(summary.list_introduced_findings())
    write_set: set[str] = set()
    if verdict == GateVerdict.REPAIR_REQUIRED:
        write_set.update(*(tracked.write_set for tracked in summary.list_serious_findings()))
    receipt = Receipt(
        **dict(summary),
        verdict=verdict,
        blocker=blocker,
        write_set=tuple(sorted(write_set)),
        digest_version=2 if summary.has_reproducers else 1,
        **fields,
    )
    return replace_fields(receipt, digest=receipt.compute_digest())
