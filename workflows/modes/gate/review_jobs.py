"""The gate's review jobs: the shared review of a change, with more fields in each finding."""

import posixpath
from collections.abc import Sequence
from typing import Any, override

from pydantic import Field

from relook.engine.values import dump_fields, replace_fields
from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.context import JobContext
from relook.workflows.core.run_config import RunConfig
from relook.workflows.findings.location import QuoteLocation
from relook.workflows.findings.model import Finding
from relook.workflows.findings.reproducers import Reproducer
from relook.workflows.findings.status import FindingStatus
from relook.workflows.modes.gate.assurance import AssuranceEntry
from relook.workflows.modes.gate.coverage_assist import CoverageAdvice
from relook.workflows.modes.gate.findings import TrackedGateFinding
from relook.workflows.review.attribution import ChangeFinding
from relook.workflows.review.change_review import PartitionReviewJob
from relook.workflows.review.reviewer import ReviewReply, ReviewResult
from relook.workflows.review.scheduling import ScheduleReviews
from relook.workflows.review.scope import Scope


# The field names are reply keys. A docstring would be sent to the worker in the reply's schema.
class GateFinding(ChangeFinding):
    reachability: str = Field("", description="The path from a real entry point to these lines")
    fixable: bool = Field(True, description="False if it needs a redesign or the user's decision")
    write_set: list[str] = Field([], description="Every file that its repair must change or add")
    seit_refs: list[str] = Field([], description="Ids of the plan's proof cases that it breaks")
    reproducer: Reproducer | None = Field(
        None, description="For a blocker or major, if it can be run"
    )

    def to_tracked(self, finding_id: str, location: QuoteLocation) -> TrackedGateFinding:
        return TrackedGateFinding(
            id=finding_id,
            status=FindingStatus.OPEN if self.introduced else FindingStatus.NOT_INTRODUCED,
            finding=Finding(**dump_fields(self, *Finding.model_fields)),
            location=location,
            reachability=self.reachability or self.failure,
            is_fixable=self.fixable,
            write_set=tuple(self.write_set),
            seit_refs=tuple(self.seit_refs),
            reproducer=self.reproducer,
        )


class GateReply(ReviewReply):
    findings: Sequence[GateFinding]


class GateReviewResult(ReviewResult):
    findings: Sequence[tuple[GateFinding, QuoteLocation]]


class GateReviewJob(PartitionReviewJob[GateReply, GateReviewResult], name="gate.review"):
    """Reviews one partition, and fills in each finding's `introduced` and `write_set`."""

    template = "modes/gate/prompts/review.md"

    tests: tuple[AssuranceEntry, ...]
    coverage_advice: CoverageAdvice

    @override
    def build_task(self, context: JobContext[RunConfig]) -> dict[str, Any]:
        return {
            **super().build_task(context),
            **dump_fields(context.config, "focus", "plan", "standards"),
            "tests": self.tests,
            "coverage_assist": self.coverage_advice,
        }

    @override
    def validate_reply(
        self, context: JobContext[RunConfig], parsed: ParsedReply[GateReply]
    ) -> GateReviewResult:
        result = GateReviewResult(**dict(self.assess_review(context, parsed)))
        attribution = self.create_attribution(context)
        findings = []
        for finding, location in result.findings:
            completed_finding = replace_fields(
                finding,
                write_set=_normalize_write_set(finding, parsed),
                introduced=not attribution.is_preexisting(finding),
            )
            findings.append((completed_finding, location))
        return replace_fields(result, findings=findings)


class ScheduleGateReviews(ScheduleReviews, name="gate.schedule-reviews"):
    """Queues a `GateReviewJob` for each partition, with the advice about that partition's files."""

    tests: tuple[AssuranceEntry, ...]
    coverage_advice: CoverageAdvice

    @override
    def then(self, result: Scope) -> list[GateReviewJob]:
        return [
            GateReviewJob(
                **{name: value for name, value in job if name in GateReviewJob.model_fields},
                tests=self.tests,
                coverage_advice=self.coverage_advice.restrict_to_files(job.partition.files),
            )
            for job in super().then(result)
        ]


def _normalize_write_set(finding: GateFinding, parsed: ParsedReply[GateReply]) -> list[str]:
    """Return the sorted write set, with the finding's own file and no path outside the tree."""
    paths = set(map(posixpath.normpath, finding.write_set))
    invalid_paths = {
        path for path in paths if posixpath.isabs(path) or path.split("/")[0] in ("..", ".")
    }
    if invalid_paths:
        # After the last retry this does not raise, and the finding is kept without those paths.
        parsed.reject_item(
            f"{finding.source_location}: {min(invalid_paths)!r} is not a file in the tree"
        )
    return sorted({finding.file, *(paths - invalid_paths)})
