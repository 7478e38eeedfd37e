"""Groups the candidates that describe one defect."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from itertools import batched, chain, cycle, groupby
from typing import Any, Self, override

from pydantic import Field

from relook.engine.values import replace_fields
from relook.workflows.caching.dependencies import CacheItem
from relook.workflows.caching.result_cache import compute_digest
from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.context import JobContext
from relook.workflows.core.replies import Reply, ReplyModel
from relook.workflows.core.text import format_one_line
from relook.workflows.modes.panel.agent_job import SummaryJob, format_batch_unit
from relook.workflows.modes.panel.candidates import Candidate, assign_task_ids
from relook.workflows.modes.panel.config import PanelConfig
from relook.workflows.modes.panel.scope import PanelScope

CLUSTER_BATCH_SIZE = 40
MAX_CONSEQUENCE_LENGTH = 120


class Cluster(ReplyModel):
    members: list[str] = Field(description="The ids of candidates that one repair would settle")
    consequence: str = Field("", description="What a user suffers, in at most 120 characters")
    split_reason: str | None = Field(None, description="Why a similar claim is not among them")


class ClusterReply(Reply):
    clusters: list[Cluster]


class ClusterCandidates(SummaryJob[ClusterReply, list[Cluster]], name="panel.cluster"):
    """Returns clusters of candidate ids. The task has no verdict, so none can bias the worker."""

    task_type = "cluster"
    template = "modes/panel/prompts/cluster.md"
    allows_partial_reuse = False  # A new claim may belong in any cluster.

    candidates: tuple[Candidate, ...]

    @override
    def build_task(self, context: JobContext[PanelConfig]) -> dict[str, Any]:
        candidates = assign_task_ids(self.candidates).items()
        return {"candidates": [tracked.to_task_item(task_id) for task_id, tracked in candidates]}

    @override
    def validate_reply(
        self, context: JobContext[PanelConfig], parsed: ParsedReply[ClusterReply]
    ) -> list[Cluster]:
        candidates, clusters = assign_task_ids(self.candidates), parsed.reply.clusters
        member_ids = [task_id for cluster in clusters for task_id in cluster.members]
        parsed.validate_ids(candidates, member_ids, "cluster")
        return [
            Cluster(
                members=[candidates[task_id].id for task_id in cluster.members],
                consequence=format_one_line(cluster.consequence, MAX_CONSEQUENCE_LENGTH),
                split_reason=cluster.split_reason,
            )
            for cluster in clusters
        ]

    @override
    def describe_items(self, context: JobContext[PanelConfig]) -> dict[str, object]:
        """Each file is an item, whose inputs are its claims."""
        digests_by_path = defaultdict(list)
        for candidate in self.candidates:
            digests_by_path[candidate.finding.file].append(_hash_claim(candidate))
        return {path: sorted(digests) for path, digests in digests_by_path.items()}

    @override
    def select_items(self, item_ids: Collection[str]) -> Self:
        candidates = tuple(item for item in self.candidates if item.finding.file in item_ids)
        return replace_fields(self, candidates=candidates)

    @override
    def list_assigned_paths(self, context: JobContext[PanelConfig]) -> Collection[str]:
        return [candidate.finding.file for candidate in self.candidates]

    @override
    def split_result(
        self, context: JobContext[PanelConfig], result: list[Cluster]
    ) -> dict[str, CacheItem]:
        """A file's value is the clusters of its claims, whose members are hashes of claims."""
        candidates = {candidate.id: candidate for candidate in self.candidates}
        clusters_by_path = defaultdict(list)
        for cluster in result:
            members = [candidates[member_id] for member_id in cluster.members]
            stored = replace_fields(cluster, members=list(map(_hash_claim, members)))
            for path in {member.finding.file for member in members}:
                clusters_by_path[path].append(stored)
        return {path: CacheItem(clusters) for path, clusters in clusters_by_path.items()}

    @override
    def join_values(self, values: Mapping[str, Any]) -> list[Cluster]:
        unclustered_ids = {_hash_claim(candidate): candidate.id for candidate in self.candidates}
        clusters = []
        for stored in map(Cluster.model_validate, chain.from_iterable(values.values())):
            digests = [digest for digest in stored.members if digest in unclustered_ids]
            if members := [unclustered_ids.pop(digest) for digest in digests]:
                clusters.append(replace_fields(stored, members=members))
        return clusters


def _hash_claim(candidate: Candidate) -> str:
    return compute_digest([candidate.kind, candidate.to_task_item("claim")])


def plan_cluster_jobs(
    config: PanelConfig, scope: PanelScope, candidates: Iterable[Candidate], refuted_ids: Set[str]
) -> list[ClusterCandidates]:
    """Return a job for each batch of a partition's sorted `candidates` that has at least two.

    A claim is omitted if all the candidates that make it are among `refuted_ids`.
    """
    candidates_by_unit = defaultdict(list)
    for identical_claims in group_identical_claims(candidates):
        if all(claim.id in refuted_ids for claim in identical_claims):
            continue
        candidate = identical_claims[0]
        partition_id = scope.partition_ids.get(candidate.finding.file, candidate.partition_id)
        suffix = "-gaps" if candidate.kind == "coverage" else ""
        candidates_by_unit[f"cluster-{partition_id}{suffix}"].append(candidate)
    batches = [
        (format_batch_unit(unit, number), tuple(batch))
        for unit, unit_candidates in candidates_by_unit.items()
        for number, batch in enumerate(_split_into_batches(unit_candidates), 1)
        if len(batch) > 1
    ]
    return [
        ClusterCandidates(unit=unit, role_name=slot, commit=config.target.head, candidates=batch)
        for (unit, batch), slot in zip(batches, cycle(config.agent_slots))
    ]


def group_identical_claims(candidates: Iterable[Candidate]) -> list[list[Candidate]]:
    """Group the `candidates` with the same lines and wording, which no model needs to compare."""
    groups = defaultdict(list)
    for candidate in candidates:
        finding = candidate.finding
        claim = (candidate.kind, finding.source_location, finding.consequence, finding.failure)
        groups[claim].append(candidate)
    return list(groups.values())


def _split_into_batches(candidates: Sequence[Candidate]) -> list[list[Candidate]]:
    """Return batches of at most `CLUSTER_BATCH_SIZE` that keep the claims on one line together."""
    batches: list[list[Candidate]] = [[]]
    for _, same_line in groupby(
        candidates, lambda item: (item.finding.file, item.finding.line_start)
    ):
        for chunk in batched(same_line, CLUSTER_BATCH_SIZE, strict=False):
            if len(batches[-1]) + len(chunk) > CLUSTER_BATCH_SIZE:
                batches.append([])
            batches[-1] += chunk
    return batches
