"""Turns the findings in a plug-in's replies into those of its report."""

from collections.abc import Sequence
from typing import Any, override

from relook.engine.jobs import Effect
from relook.engine.run import RunView
from relook.workflows.core.context import AnyContext
from relook.workflows.core.replies import Reply
from relook.workflows.findings.dismissals import apply_earlier_dismissals
from relook.workflows.findings.location import NO_LOCATION, FindingLocator, QuoteLocation
from relook.workflows.findings.model import Finding
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.tracking import list_findings, record_findings


class FindingsReply(Reply):
    """A reply whose findings have their quotes checked against the pinned trees."""

    findings: Sequence[Finding]


class LocateFindings(
    Effect[AnyContext, list[tuple[Finding, QuoteLocation]]], name="plugin.locate-findings"
):
    """Locates the findings of an accepted reply, which may be from the cache."""

    commit: str
    findings: Sequence[Finding]

    @property
    @override
    def label(self) -> str:
        return "locate the findings"

    @override
    def perform(self, context: AnyContext) -> list[tuple[Finding, QuoteLocation]]:
        locator = FindingLocator(context, self.commit, context.config.target.base)
        return [
            (finding, NO_LOCATION) if isinstance(result, str) else result
            for finding, result in zip(
                self.findings, locator.locate_all(self.findings), strict=True
            )
        ]


def track_findings(run: RunView[Any]) -> None:
    """Save the findings of the current state's replies, and apply the user's earlier dismissals."""
    assert run.state
    located_findings = [*findings for findings in run.list_results(LocateFindings)]
    record_findings(run, located_findings, run.state.name, 0, FindingStatus.UNVERIFIED)
    apply_earlier_dismissals(run)


def list_open_findings(run: RunView[Any]) -> list[Finding]:
    """Return the findings that `track_findings` saved and nobody dismissed, most severe first."""
    findings = list_findings(run, FindingStatus.UNVERIFIED)
    return [tracked.finding for tracked in findings if tracked.id not in run.plan.dismissed_ids]
