"""The readers. When one completes, it queues the other slot's verification of its findings."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched, cycle
from typing import Any, ClassVar, Self, override

from relook.engine.jobs import AnyJob
from relook.engine.values import replace_fields
from relook.workflows.caching.cacheable_job import AnyCacheableJob
from relook.workflows.caching.dependencies import CacheItem, Referrers
from relook.workflows.caching.lookup import create_follow_up_jobs
from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.context import JobContext
from relook.workflows.core.criteria import list_criteria
from relook.workflows.findings.location import QuoteLocation
from relook.workflows.modes.panel.agent_job import CacheablePanelJob, format_batch_unit
from relook.workflows.modes.panel.candidates import Candidate, CandidateKind, PanelFinding
from relook.workflows.modes.panel.config import SLOTS, VERIFIER_ROLE, PanelConfig, get_slot_letter
from relook.workflows.modes.panel.scope import PanelPartition, PanelScope
from relook.workflows.modes.panel.spec import BOTTOM_UP_LENS, TOP_DOWN_LENS
from relook.workflows.modes.panel.verifier import Reproduce, Verify, VerifyGaps
from relook.workflows.review.attribution import Attribution, ChangeFinding
from relook.workflows.review.partitions import MAX_PARTITION_SIZE
from relook.workflows.review.reuse import is_complete_review, join_findings, split_findings
from relook.workflows.review.reviewer import ReviewJob, ReviewReply, ReviewResult
from relook.workflows.review.verifier import VERIFY_BATCH_SIZE

RETRY_SEPARATOR = "."  # As in the unit `area-01-A1.2`, which repeats `area-01-A1`.
LENS_ADVICE = frozendict(
    {
        BOTTOM_UP_LENS: "Follow each branch with empty, extreme and failing inputs.",
        TOP_DOWN_LENS: "Check the code against what its names, comments and documents specify.",
    }
)


class ReaderFinding(PanelFinding, ChangeFinding):
    pass


class ReaderReply(ReviewReply):
    findings: Sequence[ReaderFinding]


class ReaderResult(ReviewResult):
    findings: tuple[tuple[PanelFinding, QuoteLocation], ...]
    preexisting_numbers: tuple[int, ...] = ()  # From 1, of the findings that the base has too.


class FindDefects(
    CacheablePanelJob[ReaderReply, ReaderResult],
    ReviewJob[PanelConfig, ReaderReply, ReaderResult],
    name="panel.read",
):
    """Reviews the files of `partition` from the perspective of `lens`."""

    task_type = "read"
    template = "modes/panel/prompts/read.md"
    candidate_kind: ClassVar[CandidateKind] = "defect"

    partition: PanelPartition
    lens: str | None = None
    verifier_has_shell: bool = False
    is_verifier_parallel: bool = False  # The other slot runs several reproductions at once.

    @property
    def files(self) -> tuple[str, ...]:
        return self.partition.files

    @property
    @override
    def priority(self) -> float:
        """The largest partition is first. Verifications are short, so they fill in at the end."""
        return 1 + self.partition.size.bytes

    @override
    def list_assigned_files(self, context: JobContext[PanelConfig]) -> Sequence[str]:
        return self.files

    @override
    def get_required_lines(self, context: JobContext[PanelConfig], path: str) -> range:
        line_count = len(context.read_lines(self.commit, path) or ())
        first_line, last_line = self.partition.span or (1, line_count)
        return range(first_line, last_line + 1)

    @override
    def build_task(self, context: JobContext[PanelConfig]) -> dict[str, Any]:
        return {
            "problem": context.config.job.problem,
            "files": self.files,
            "lines": self.partition.span,
            "also_read": self.partition.context_files,
            "lens": self.lens,
            "lens_advice": LENS_ADVICE.get((self.lens or "").strip().lower()),
        } | self._build_change_fields(context)

    def _build_change_fields(self, context: JobContext[PanelConfig]) -> dict[str, Any]:
        """Return the task keys with which a reader tells new defects from pre-existing ones."""
        if not (attribution := self._create_attribution(context)):
            return {}
        if not context.providers[self.role_name].is_agent:
            return {"base_files": attribution.read_base_files(self.files)}
        patches = context.get_patches(attribution.base, self.commit)
        diff = "".join(patches.get(path, "") for path in self.files)
        # Without the whole diff, a reader cannot tell that a defect is pre-existing.
        return {"diff": diff} if len(diff.encode()) <= MAX_PARTITION_SIZE.bytes else {}

    def _create_attribution(self, context: JobContext[PanelConfig]) -> Attribution | None:
        if self.candidate_kind != "defect" or not (base := context.config.base_tree):
            return None
        return Attribution(context, self.role_name, base, self.commit)

    @override
    def validate_reply(
        self, context: JobContext[PanelConfig], parsed: ParsedReply[ReaderReply]
    ) -> ReaderResult:
        fields = dict(self.assess_review(context, parsed))
        attribution = self._create_attribution(context)
        if attribution and self._build_change_fields(context):
            fields["preexisting_numbers"] = [
                number
                for number, (finding, _) in enumerate(fields["findings"], 1)
                if attribution.is_preexisting(finding)
            ]
        return ReaderResult(**fields)

    @override
    def describe_shared_inputs(self, context: JobContext[PanelConfig]) -> object:
        versions = self.open_cache(context).versions
        context_files = {path: versions.get(path) for path in self.partition.context_files}
        advice = LENS_ADVICE.get((self.lens or "").strip().lower())
        # Readers with the same slot and lens are independent, and differ in their unit's suffix.
        position = self.unit.partition(RETRY_SEPARATOR)[0].rpartition("-")[2]
        return [super().describe_shared_inputs(context), self.lens, advice, position, context_files]

    @override
    def describe_items(self, context: JobContext[PanelConfig]) -> dict[str, object]:
        versions = self.open_cache(context).versions
        return {
            path: [path, versions.get(path), self.partition.span, list_criteria(context, [path])]
            for path in self.files
        }

    @override
    def select_items(self, item_ids: Collection[str]) -> Self:
        return replace_fields(self, partition=self.partition.select_files(item_ids))

    @override
    def list_assigned_paths(self, context: JobContext[PanelConfig]) -> Collection[str]:
        return self.files

    @override
    def split_result(
        self, context: JobContext[PanelConfig], result: ReaderResult
    ) -> dict[str, CacheItem]:
        if not is_complete_review(result):
            return {}
        findings = (
            (located, number in result.preexisting_numbers)
            for number, located in enumerate(result.findings, 1)
        )
        return split_findings(self.open_cache(context).graph, self.files, findings)

    @override
    def join_values(self, values: Mapping[str, Any]) -> ReaderResult:
        findings = join_findings(values.values())
        return ReaderResult(
            findings=tuple(located for located, _ in findings),
            preexisting_numbers=tuple(
                number for number, (_, is_preexisting) in enumerate(findings, 1) if is_preexisting
            ),
            unreviewed_files={},
        )

    def create_candidates(self, result: ReaderResult) -> list[Candidate]:
        return [
            Candidate(
                id=f"{self.unit}#{number}",
                origin=self.unit,
                finding=finding,
                location=location,
                kind=self.candidate_kind,
                partition_id=self.partition.id,
                slot=self.role_name,
                lens=self.lens,
                number=number,
                is_preexisting=number in result.preexisting_numbers,
            )
            for number, (finding, location) in enumerate(result.findings, 1)
        ]

    @override
    def then(self, result: ReaderResult) -> Sequence[AnyJob]:
        verifiers = self.create_verifiers(result)
        return [*super().then(result), *create_follow_up_jobs(self, verifiers)]

    def create_verifiers(self, result: ReaderResult) -> Sequence[AnyCacheableJob]:
        """A serial queue is slow, so a claim without a command joins it only on request."""
        has_shell, is_parallel = self.verifier_has_shell, self.is_verifier_parallel
        runnable: list[Candidate] = []
        read_only: list[Candidate] = []
        for candidate in self.create_candidates(result):
            is_runnable = has_shell and (is_parallel or candidate.finding.reproduction is not None)
            (runnable if is_runnable else read_only).append(candidate)
        return [
            *(
                Reproduce(**fields, is_parallel=is_parallel)
                for fields in self._iter_verifier_fields("reproduce", runnable)
            ),
            *(
                Verify(**fields, has_shell=has_shell)
                for fields in self._iter_verifier_fields("verify", read_only)
            ),
        ]

    def _iter_verifier_fields(
        self, unit_prefix: str, candidates: Sequence[Candidate]
    ) -> Iterator[dict[str, Any]]:
        """Yield the fields of one verification job for each batch of `candidates`."""
        ordered = sorted(candidates, key=lambda candidate: candidate.sort_key)
        for number, batch in enumerate(batched(ordered, VERIFY_BATCH_SIZE, strict=False), 1):
            yield {
                "unit": format_batch_unit(f"{unit_prefix}-{self.unit}", number),
                "role_name": VERIFIER_ROLE[self.role_name],
                "commit": self.commit,
                "findings": batch,
            }


class FindGaps(FindDefects, name="panel.audit"):
    """The coverage audit, which looks for inputs that the partition's tests do not exercise."""

    task_type = "find-gaps"
    template = "modes/panel/prompts/find-gaps.md"
    candidate_kind = "coverage"

    @property
    @override
    def files(self) -> tuple[str, ...]:
        return self.partition.audited_files

    @override
    def build_task(self, context: JobContext[PanelConfig]) -> dict[str, Any]:
        return super().build_task(context) | {"tests": self.partition.test_files}

    @override
    def list_assigned_paths(self, context: JobContext[PanelConfig]) -> Collection[str]:
        return (*self.files, *self.partition.test_files)

    @override
    def split_result(
        self, context: JobContext[PanelConfig], result: ReaderResult
    ) -> dict[str, CacheItem]:
        items = super().split_result(context, result).items()
        return {path: replace(item, referrers=Referrers.TESTS) for path, item in items}

    @override
    def create_verifiers(self, result: ReaderResult) -> Sequence[AnyCacheableJob]:
        batches = self._iter_verifier_fields("verify", self.create_candidates(result))
        return [VerifyGaps(**fields, test_files=self.partition.test_files) for fields in batches]


def plan_reader_jobs(config: PanelConfig, scope: PanelScope) -> list[FindDefects]:
    """Return a reader for each partition and lens, alternating between the slots.

    Both slots also audit each partition that has tests. A job whose result is cached has it.
    """
    commit = config.target.head
    jobs = []
    for partition in scope.partitions:
        for index, (lens, slot) in enumerate(zip(partition.lenses, cycle(SLOTS))):
            jobs.append(
                FindDefects(
                    unit=f"{partition.id}-{get_slot_letter(slot)}{index // len(SLOTS) + 1}",
                    role_name=slot,
                    commit=commit,
                    partition=partition,
                    lens=lens,
                    verifier_has_shell=config.can_run_commands(VERIFIER_ROLE[slot]),
                    is_verifier_parallel=config.can_reproduce_in_parallel(VERIFIER_ROLE[slot]),
                )
            )
        if partition.audited_files:
            for slot in SLOTS:
                unit = f"audit-{partition.id}-{get_slot_letter(slot)}"
                jobs.append(FindGaps(unit=unit, role_name=slot, commit=commit, partition=partition))
    return [
        job.attach_result(reused)
        if (reused := scope.reused_results.get(job.unit))
        else replace_fields(job, stores_result=bool(config.cache_directory))
        for job in jobs
    ]
