"""Reads the findings of the `review` or `panel` run that `fix --from` names."""

from collections.abc import Collection
from pathlib import Path

from relook.adapters.git.repository import Repository
from relook.adapters.git.runner import find_repository_root
from relook.application.client_context import ClientContext
from relook.application.dismissals import DismissalStore
from relook.application.mode_registry import load_mode
from relook.application.run_index import find_run
from relook.application.stored_run import read_report
from relook.engine.errors import InvalidRequestError
from relook.engine.status import Status
from relook.engine.values import replace_fields
from relook.workflows.core.text import format_one_line
from relook.workflows.findings.dismissals import find_dismissal_reason
from relook.workflows.findings.status import FindingStatus
from relook.workflows.modes.fix.inherit import SourceRun

MAX_ID_LIST_LENGTH = 400


def read_source_run(
    context: ClientContext, reference: str, finding_ids: Collection[str]
) -> SourceRun:
    """Return the run `reference` with its established findings, or only those in `finding_ids`."""
    report, status = read_report(find_run(context, reference))
    run_id, run_root = status["id"], Path(status["repository"])
    is_source_mode = load_mode(status["mode"]).has_fixable_findings
    if not is_source_mode or status["status"] != Status.FINISHED:
        raise InvalidRequestError(
            f"--from takes a finished review or panel, and run {run_id} is not one"
            f" ({status['mode']}, {status['status']})",
            code="run-not-finished" if is_source_mode else "wrong-mode",
        )
    dismissals = DismissalStore(context.state_directory, run_root).read_claims()
    findings = [
        finding
        for finding in report.findings
        if finding.status == FindingStatus.ESTABLISHED
        and not find_dismissal_reason(
            dismissals.get(finding.fingerprint, ()),
            finding.threshold_severity or finding.severity,
            finding,
        )
    ]
    available_ids = [finding.id for finding in findings]
    requested_ids = {finding_id.upper() for finding_id in finding_ids}
    if not available_ids or not requested_ids.issubset(available_ids):
        id_list = format_one_line(", ".join(available_ids), MAX_ID_LIST_LENGTH) or "none"
        raise InvalidRequestError(
            f"only the established findings of run {run_id} can be fixed: {id_list}",
            code="finding-not-eligible",
        )
    repository = _find_repository(context, run_id, run_root)
    subdirectory = run_root.relative_to(repository) if run_root.is_relative_to(repository) else ""
    branch = report.details.get("reviewed_branch")
    return SourceRun(
        id=run_id,
        findings=[
            replace_fields(finding, file=str(Path(subdirectory, finding.file)))
            for finding in findings
            if not requested_ids or finding.id in requested_ids
        ],
        tree=report.details.get("reviewed_tree"),
        has_uncommitted_work=report.details.get("has_uncommitted_work", True),
        other_branch=branch if branch != Repository(repository).get_branch() else None,
    )


def _find_repository(context: ClientContext, run_id: str, run_root: Path) -> Path:
    """Return the client's repository, which must contain `run_root` unless that has been moved."""
    repository = find_repository_root(context.working_directory)
    if not repository or (run_root.is_dir() and find_repository_root(run_root) != repository):
        raise InvalidRequestError(
            f"run {run_id} read {run_root}; run this in its git repository",
            code="wrong-repository",
        )
    return repository
