"""A defect: a cluster of candidates that one repair, or one test, would resolve."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from relook.engine.values import replace_fields
from relook.workflows.findings.dismissals import find_dismissal_reason, list_dismissed_claims
from relook.workflows.findings.fingerprints import compute_fingerprints, extend_fingerprint
from relook.workflows.findings.matching import has_similar_failure
from relook.workflows.findings.model import Severity
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.verdicts import VerdictStatus
from relook.workflows.modes.panel.candidates import Candidate
from relook.workflows.modes.panel.clustering import Cluster, group_identical_claims
from relook.workflows.modes.panel.config import PanelConfig

_VERDICT_PRECEDENCE = (
    VerdictStatus.REPRODUCED,
    VerdictStatus.CONFIRMED,
    VerdictStatus.UNRESOLVED,
    VerdictStatus.REFUTED,
)


@dataclass(frozen=True)
class Defect:
    """A defect in the code, or a gap in the tests."""

    members: tuple[Candidate, ...]
    cluster: Cluster | None  # None if no worker clustered the members.
    id: str = ""
    fingerprint: str = ""
    dismissal_reason: str | None = None
    is_known: bool = False  # The baseline has it, with at least the same severity.

    @cached_property
    def lead(self) -> Candidate:
        """The most severe of the members whose verdict takes precedence."""
        return min(
            self.members,
            key=lambda item: (_VERDICT_PRECEDENCE.index(item.verdict.status), item.severity.rank),
        )

    @property
    def status(self) -> FindingStatus:
        """Established if any member is, refuted if all are, and otherwise unresolved."""
        return self.lead.status

    @property
    def severity(self) -> Severity:
        """The highest severity of the established members, or of all if none is established."""
        established = [item for item in self.members if item.status == FindingStatus.ESTABLISHED]
        return _get_highest_severity(established or self.members)

    @property
    def unrefuted_members(self) -> list[Candidate]:
        return [member for member in self.members if member.status != FindingStatus.REFUTED]

    @property
    def threshold_severity(self) -> Severity:
        """The severity that `--fail-on` and baselines compare.

        It includes unresolved members, so that clustering cannot hide one behind a lesser claim.
        """
        return _get_highest_severity(self.unrefuted_members or self.members)

    @property
    def is_dismissed(self) -> bool:
        return self.status != FindingStatus.REFUTED and bool(self.dismissal_reason)

    @property
    def is_open(self) -> bool:
        return self.status != FindingStatus.REFUTED and not self.dismissal_reason

    @property
    def is_preexisting(self) -> bool:
        """Whether it is open, and every reader that raised it says that the base has it too."""
        return self.is_open and all(member.is_preexisting for member in self.unrefuted_members)

    @property
    def report_category(self) -> str:
        """The report's list for it: `dismissed`, `preexisting`, `known`, or else its status."""
        if self.is_dismissed:
            return "dismissed"
        if self.is_preexisting:
            return "preexisting"
        return "known" if self.is_open and self.is_known else self.status.value

    @property
    def consequence(self) -> str:
        return (self.cluster and self.cluster.consequence) or self.lead.finding.consequence

    @property
    def is_corroborated(self) -> bool:
        """Whether both slots raised it."""
        return len({member.slot for member in self.members}) > 1


def build_defects(
    candidates: Iterable[Candidate], clusters: Iterable[Cluster], id_prefix: str
) -> list[Defect]:
    """Group `candidates` by `clusters`, and number the defects from the most severe.

    A candidate that is in no cluster is a defect by itself, so no reply can drop one.
    """
    cluster_by_member = {member: cluster for cluster in clusters for member in cluster.members}
    members_by_first_id: dict[str, list[Candidate]] = defaultdict(list)
    for identical_claims in group_identical_claims(candidates):
        first_id = identical_claims[0].id
        if cluster := cluster_by_member.get(first_id):
            first_id = cluster.members[0]
        members_by_first_id[first_id] += identical_claims
    defects = [
        Defect(tuple(members), cluster_by_member.get(first_id))
        for first_id, members in members_by_first_id.items()
    ]
    defects.sort(key=lambda defect: defect.severity.rank)
    return [replace(defect, id=f"{id_prefix}{number}") for number, defect in enumerate(defects, 1)]


def identify_defects(config: PanelConfig, defects: Sequence[Defect]) -> list[Defect]:
    """Add each defect's fingerprint, and look that up in the dismissals and the baseline."""
    lead_fingerprints = compute_fingerprints([defect.lead.located_finding for defect in defects])
    identified_defects = []
    for defect, lead_fingerprint in zip(defects, lead_fingerprints, strict=True):
        members = [member.located_finding for member in defect.unrefuted_members]
        fingerprint = extend_fingerprint(lead_fingerprint, defect.lead.finding, members)
        claims = [
            *config.baseline_dismissed.get(fingerprint, ()),
            *list_dismissed_claims(config, fingerprint),
        ]
        wordings = [finding for finding, _ in members]
        wordings.append(replace_fields(defect.lead.finding, consequence=defect.consequence))
        dismissal_reason = find_dismissal_reason(claims, defect.threshold_severity, *wordings)
        identified_defects.append(
            replace(
                defect,
                fingerprint=fingerprint,
                dismissal_reason=dismissal_reason,
                is_known=_is_in_baseline(config, defect, fingerprint),
            )
        )
    return identified_defects


def _is_in_baseline(config: PanelConfig, defect: Defect, fingerprint: str) -> bool:
    """Return whether the baseline has `fingerprint`, with that severity and a similar failure."""
    known_severity = (config.baseline or {}).get(fingerprint)
    if not known_severity or defect.threshold_severity.rank < known_severity.rank:
        return False
    failure = config.baseline_failures.get(fingerprint)
    return not failure or any(has_similar_failure(item.finding, failure) for item in defect.members)


def _get_highest_severity(candidates: Iterable[Candidate]) -> Severity:
    return min((candidate.severity for candidate in candidates), key=lambda item: item.rank)
