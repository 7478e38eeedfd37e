"""Builds findings.json. Its keys are those that users of the original review-panel parse."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from relook.engine.failures import Failure
from relook.engine.jobs import AnyJob
from relook.engine.values import dump_fields
from relook.workflows.findings.status import FindingStatus
from relook.workflows.modes.panel.candidates import Candidate
from relook.workflows.modes.panel.clustering import ClusterCandidates
from relook.workflows.modes.panel.config import get_slot_letter
from relook.workflows.modes.panel.defects import Defect
from relook.workflows.modes.panel.descriptions import DescribeDefects
from relook.workflows.modes.panel.results import PanelResults
from relook.workflows.modes.panel.verifier import VERIFY_JOB_TYPES

type JsonObject = dict[str, Any]


def build_findings_json(results: PanelResults) -> JsonObject:
    needed_files = Counter(path for item in results.candidates for path in item.verdict.needs_files)
    tiers = (description.tier for description in results.descriptions.values() if description.tier)
    return {
        "rung": results.config.rung,
        "commit": results.config.target.head,
        "candidates": _export_candidates(results, results.defects),
        "clusters": [_export_defect(results, defect) for defect in results.defects],
        "coverage": _export_candidates(results, results.gaps),
        "coverage_clusters": [_export_defect(results, gap) for gap in results.gaps],
        "verification": _export_units(results, *VERIFY_JOB_TYPES),
        "clustering": _export_units(results, ClusterCandidates),
        "synthesis": {
            "tiers": list(dict.fromkeys(tiers)),
            "units": _export_units(results, DescribeDefects),
        },
        "outside_scope": [
            {"path": path, "candidates": count} for path, count in sorted(needed_files.items())
        ],
        "unread": results.unreviewed_files,
        "skipped": results.scope.skipped,
    }


def _export_units(results: PanelResults, *job_types: type[AnyJob]) -> list[JsonObject]:
    units = []
    for job in results.list_jobs(*job_types):
        result = results.run.result(job)
        failure = str(result) if isinstance(result, Failure) else None
        units.append({"unit": job.label, "failure": failure})
    return units


def _export_common_keys(results: PanelResults, candidate: Candidate, defect: Defect) -> JsonObject:
    method = "by reading" if candidate.verdict.basis == "read" else "by running"
    return {
        **dump_fields(candidate.finding, "file", "line_start", "line_end", "fix_size"),
        "area": results.scope.partition_ids.get(candidate.finding.file, candidate.partition_id),
        "asks": candidate.kind,
        "unresolved_reason": candidate.verdict.unresolved_reason,
        "axis_a": "both" if defect.is_corroborated else "one",
        "axis_b": "unresolved" if candidate.status == FindingStatus.UNRESOLVED else method,
    }


def _export_candidates(results: PanelResults, defects: Sequence[Defect]) -> list[JsonObject]:
    pairs = [(member, defect) for defect in defects for member in defect.members]
    pairs.sort(key=lambda pair: pair[0].sort_key)
    return [_export_candidate(results, member, defect) for member, defect in pairs]


def _export_candidate(results: PanelResults, candidate: Candidate, defect: Defect) -> JsonObject:
    finding = candidate.finding
    slot_letter = get_slot_letter(candidate.slot)
    return _export_common_keys(results, candidate, defect) | {
        **dump_fields(finding, "consequence", "failure", "direction", "reproduction"),
        **candidate.verdict.model_dump(exclude={"status"}),
        "id": candidate.report_id,
        "status": candidate.verdict_name,
        "severity_proposed": finding.severity,
        "severity_final": candidate.severity,
        "raised_by": [{"unit": candidate.origin, "slot": slot_letter, "lens": candidate.lens}],
        "verified_by": candidate.verifier_slot and get_slot_letter(candidate.verifier_slot),
        "cluster_id": defect.id,
        "siblings": [member.report_id for member in defect.members if member is not candidate],
        "quote_check": candidate.location.quote_check,
        "snippet": finding.quote,
    }


def _export_defect(results: PanelResults, defect: Defect) -> JsonObject:
    description = results.descriptions.get(defect.id)
    all_references = description.cross_references if description else []
    valid_references = results.list_cross_references(description) if description else []
    unresolved_reasons = {member.verdict.unresolved_reason for member in defect.members}
    return _export_common_keys(results, defect.lead, defect) | {
        "id": defect.id,
        "status": defect.status,
        "consequence": defect.consequence,
        "severity": defect.severity,
        "members": [member.report_id for member in defect.members],
        "grouped": defect.cluster is not None,
        "split_reason": defect.cluster and defect.cluster.split_reason,
        "unresolved_reasons": sorted(filter(None, unresolved_reasons)),
        "tier": description and description.tier,
        "what_goes_wrong": description and description.what_goes_wrong,
        "fix": description and description.fix,
        "cross_references": valid_references,
        "dropped_cross_references": [
            defect_id for defect_id in all_references if defect_id not in valid_references
        ],
    }
