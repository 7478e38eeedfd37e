"""The job of the `write-up` state: a worker explains each defect and its fix."""

from collections.abc import Collection, Iterable, Mapping
from itertools import batched, cycle
from typing import Any, Self, override

from pydantic import Field

from relook.engine.values import Value, dump_fields, replace_fields
from relook.workflows.caching.dependencies import CacheItem
from relook.workflows.caching.result_cache import compute_digest
from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.context import JobContext
from relook.workflows.core.replies import Reply, ReplyModel
from relook.workflows.findings.status import FindingStatus
from relook.workflows.modes.panel.agent_job import SummaryJob
from relook.workflows.modes.panel.config import PanelConfig
from relook.workflows.modes.panel.defects import Defect

DESCRIPTION_BATCH_SIZE = 20
MAX_OUTLINED_CLAIMS = 5  # For one defect.


class DefectDescription(ReplyModel):
    defect: str = Field(description="The defect's id")
    tier: str = Field("", description="A short name for its theme, shared by related defects")
    what_goes_wrong: str
    fix: str
    cross_references: list[str] = Field([], description="The ids of defects to repair with it")


class DescriptionReply(Reply):
    defects: list[DefectDescription]


class DefectOutline(Value):
    """What the worker is told about a defect, which is neither its status nor its severity."""

    id: str
    source_location: str
    quote: str
    consequence: str
    failures: tuple[str, ...]
    directions: tuple[str, ...]

    @classmethod
    def from_defect(cls, defect: Defect) -> Self:
        findings = [member.finding for member in defect.members[:MAX_OUTLINED_CLAIMS]]
        return cls(
            id=defect.id,
            source_location=defect.lead.finding.source_location,
            quote=defect.lead.finding.quote,
            consequence=defect.consequence,
            failures=tuple(dict.fromkeys(finding.failure for finding in findings)),
            directions=tuple(dict.fromkeys(finding.direction for finding in findings)),
        )

    @property
    def path(self) -> str:
        return self.source_location.rpartition(":")[0]

    @property
    def digest(self) -> str:
        """What identifies the defect across runs, in which its id differs."""
        return compute_digest(self.model_dump(exclude={"id"}))

    def to_task_item(self) -> dict[str, Any]:
        """Return the outline with the keys of the worker protocol."""
        claims = dump_fields(self, "quote", "consequence", "failures", "directions")
        return {"id": self.id, "place": self.source_location, **claims}


class DescribeDefects(
    SummaryJob[DescriptionReply, list[DefectDescription]], name="panel.describe-defects"
):
    task_type = "write-up"
    template = "modes/panel/prompts/write-up.md"

    defects: tuple[DefectOutline, ...]

    @override
    def build_task(self, context: JobContext[PanelConfig]) -> dict[str, Any]:
        defects = [outline.to_task_item() for outline in self.defects]
        return {"problem": context.config.job.problem, "defects": defects}

    @override
    def validate_reply(
        self, context: JobContext[PanelConfig], parsed: ParsedReply[DescriptionReply]
    ) -> list[DefectDescription]:
        descriptions = parsed.reply.defects
        expected_ids = [outline.id for outline in self.defects]
        described_ids = [description.defect for description in descriptions]
        parsed.validate_ids(expected_ids, described_ids, "write-up")
        return descriptions

    @override
    def describe_items(self, context: JobContext[PanelConfig]) -> dict[str, object]:
        return {outline.id: outline.digest for outline in self.defects}

    @override
    def select_items(self, item_ids: Collection[str]) -> Self:
        defects = tuple(outline for outline in self.defects if outline.id in item_ids)
        return replace_fields(self, defects=defects)

    @override
    def list_assigned_paths(self, context: JobContext[PanelConfig]) -> Collection[str]:
        return [outline.path for outline in self.defects]

    @override
    def split_result(
        self, context: JobContext[PanelConfig], result: list[DefectDescription]
    ) -> dict[str, CacheItem]:
        digests = {outline.id: outline.digest for outline in self.defects}
        paths = {outline.id: outline.path for outline in self.defects}
        return {
            item.defect: CacheItem(_translate_references(item, digests), [paths[item.defect]])
            for item in result
        }

    @override
    def join_values(self, values: Mapping[str, Any]) -> list[DefectDescription]:
        ids_by_digest = {outline.digest: outline.id for outline in self.defects}
        return [
            _translate_references(DefectDescription(**value | {"defect": defect_id}), ids_by_digest)
            for defect_id, value in values.items()
        ]


def _translate_references(
    description: DefectDescription, replacements: Mapping[str, str]
) -> DefectDescription:
    """Replace each cross-reference with its value in `replacements`, or drop it if it has none."""
    references = [replacements[key] for key in description.cross_references if key in replacements]
    return replace_fields(description, cross_references=references)


def plan_description_jobs(config: PanelConfig, defects: Iterable[Defect]) -> list[DescribeDefects]:
    """Return a job for each batch of the `defects` that are not refuted."""
    outlines = [
        DefectOutline.from_defect(defect)
        for defect in defects
        if defect.status != FindingStatus.REFUTED
    ]
    batches = batched(outlines, DESCRIPTION_BATCH_SIZE, strict=False)
    commit = config.target.head
    return [
        DescribeDefects(unit=f"synth-{number}", role_name=slot, commit=commit, defects=batch)
        for number, (batch, slot) in enumerate(zip(batches, cycle(config.agent_slots)), 1)
    ]
