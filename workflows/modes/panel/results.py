"""Derives candidates, verdicts and defects from the completed jobs. A panel saves no records."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from relook.engine.failures import Failure
from relook.engine.jobs import AnyJob
from relook.workflows.findings.model import Severity
from relook.workflows.findings.status import FindingStatus
from relook.workflows.findings.verdicts import Verdict, make_unanswered_verdict
from relook.workflows.modes.panel.agent_job import AnyPanelJob, PanelAgentJob
from relook.workflows.modes.panel.candidates import Candidate
from relook.workflows.modes.panel.clustering import Cluster, ClusterCandidates, plan_cluster_jobs
from relook.workflows.modes.panel.config import PanelRun
from relook.workflows.modes.panel.defects import Defect, build_defects, identify_defects
from relook.workflows.modes.panel.descriptions import (
    DefectDescription,
    DescribeDefects,
    plan_description_jobs,
)
from relook.workflows.modes.panel.planning import ComputeScope
from relook.workflows.modes.panel.probe import Probe
from relook.workflows.modes.panel.reviewer import FindDefects, FindGaps
from relook.workflows.modes.panel.scope import PanelScope
from relook.workflows.modes.panel.unreviewed_files import collect_unreviewed_files
from relook.workflows.modes.panel.verifier import VERIFY_JOB_TYPES

SWEEP_JOB_TYPES: tuple[type[AnyPanelJob], ...] = (FindDefects, FindGaps, Probe, *VERIFY_JOB_TYPES)
SUMMARY_JOB_TYPES: tuple[type[AnyPanelJob], ...] = (ClusterCandidates, DescribeDefects)


class PanelResults:
    """The results of `run` so far, in any state. They do not depend on the order of completion."""

    def __init__(self, run: PanelRun) -> None:
        self.run = run
        self.config = run.plan
        scopes = run.list_results(ComputeScope, all_states=True)
        self.scope = scopes[0] if scopes else PanelScope(skipped=self.config.target.skipped)

    @cached_property
    def candidates(self) -> list[Candidate]:
        """Every candidate with its latest verdict, sorted by file and line."""
        verdicts = {
            candidate_id: (verdict, slot) for candidate_id, verdict, slot in self._iter_verdicts()
        }
        candidates = []
        for number, candidate in enumerate(self._unverified_candidates, 1):
            verdict, verifier_slot = verdicts.get(candidate.id, (candidate.verdict, None))
            report_id = f"cand-{number:03}"
            candidates.append(
                candidate.apply_verdict(verdict, verifier_slot=verifier_slot, report_id=report_id)
            )
        return candidates

    @cached_property
    def defects(self) -> list[Defect]:
        candidates = (candidate for candidate in self.candidates if candidate.kind == "defect")
        return identify_defects(self.config, build_defects(candidates, self._clusters, "D"))

    @cached_property
    def gaps(self) -> list[Defect]:
        candidates = (candidate for candidate in self.candidates if candidate.kind == "coverage")
        return build_defects(candidates, self._clusters, "G")

    @cached_property
    def descriptions(self) -> dict[str, DefectDescription]:
        """The descriptions, by defect id."""
        outlines = {*job.defects for job in self.plan_description_jobs()}
        descriptions: dict[str, DefectDescription] = {}
        # The cache may have split a planned job, so each outline is matched by itself.
        for job in self.list_jobs(DescribeDefects):
            if not isinstance(result := self.run.result(job), Failure):
                current_ids = {outline.id for outline in job.defects if outline in outlines}
                descriptions |= {item.defect: item for item in result if item.defect in current_ids}
        return descriptions

    @cached_property
    def unreviewed_files(self) -> dict[str, str]:
        return collect_unreviewed_files(self.run, self.scope)

    def list_jobs[JobT: AnyJob](self, *job_types: type[JobT]) -> list[JobT]:
        """Return the completed jobs of `job_types`, from all states."""
        return [job for job_type in job_types for job in self.run.jobs(job_type, all_states=True)]

    def list_failed_jobs(self, *job_types: type[AnyPanelJob]) -> list[AnyPanelJob]:
        """Return the latest job of each unit of `job_types`, if that job failed."""
        latest_jobs = {job.unit: job for job in self.list_jobs(*job_types)}
        return [job for job in latest_jobs.values() if isinstance(self.run.result(job), Failure)]

    def filter_unanswered_jobs[JobT: AnyPanelJob](self, jobs: Sequence[JobT]) -> list[JobT]:
        """Return the `jobs` whose input has no result, so a retry pays only for changed batches."""
        return [job for job in jobs if _get_input_key(job) not in self._results_by_input]

    def list_cross_references(self, description: DefectDescription) -> list[str]:
        """Return those of its cross-references that name another described defect."""
        return [
            defect_id
            for defect_id in description.cross_references
            if defect_id != description.defect and defect_id in self.descriptions
        ]

    def list_new_defects(self, min_severity: Severity = Severity.NIT) -> list[Defect]:
        """Return the open defects of at least `min_severity` that the base and baseline lack."""
        new_defects = (
            defect
            for defect in self.defects
            if defect.is_open and not (defect.is_known or defect.is_preexisting)
        )
        return [item for item in new_defects if item.threshold_severity.rank <= min_severity.rank]

    def plan_cluster_jobs(self) -> list[ClusterCandidates]:
        refuted_ids = {
            candidate.id
            for candidate in self.candidates
            if candidate.status == FindingStatus.REFUTED and not self.config.clusters_refuted_claims
        }
        # Without verdicts, so that a retried verification changes a job's input only by refuting.
        return plan_cluster_jobs(self.config, self.scope, self._unverified_candidates, refuted_ids)

    def plan_description_jobs(self) -> list[DescribeDefects]:
        return plan_description_jobs(self.config, self.defects)

    @cached_property
    def _unverified_candidates(self) -> list[Candidate]:
        candidates = []
        for job in self.list_jobs(FindDefects, FindGaps):
            if not isinstance(result := self.run.result(job), Failure):
                candidates += job.create_candidates(result)
        return sorted(candidates, key=lambda candidate: candidate.sort_key)

    @cached_property
    def _clusters(self) -> list[Cluster]:
        return self._collect_items(self.plan_cluster_jobs())

    @cached_property
    def _results_by_input(self) -> dict[str, Any]:
        return {
            _get_input_key(job): result
            for job in self.list_jobs(*SUMMARY_JOB_TYPES)
            if not isinstance(result := self.run.result(job), Failure)
        }

    def _collect_items[ItemT](self, jobs: Iterable[PanelAgentJob[Any, list[ItemT]]]) -> list[ItemT]:
        """Concatenate the results of the completed jobs that have the same input as `jobs`."""
        return [
            item for job in jobs for item in self._results_by_input.get(_get_input_key(job), ())
        ]

    def _iter_verdicts(self) -> Iterator[tuple[str, Verdict, str]]:
        """Yield a candidate id, a verdict and its slot. A later verdict supersedes an earlier."""
        missing_verdict = make_unanswered_verdict("it got no usable verdict")
        for job in self.list_jobs(*VERIFY_JOB_TYPES):
            result = self.run.result(job)
            for candidate in job.findings:
                if isinstance(result, Failure):
                    verdict = make_unanswered_verdict(f"its verification failed ({result})")
                else:
                    verdict = result.verdicts.get(candidate.id, missing_verdict)
                yield candidate.id, verdict, job.role_name


def _get_input_key(job: AnyPanelJob) -> str:
    """Return what identifies the job's task, whichever unit and slot it is given to."""
    return job.model_dump_json(exclude={"unit", "role_name", "stores_result", "reused"})
