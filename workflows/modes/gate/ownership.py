"""Finds the run that owns a unit's reservation, and decides whether that run may continue."""

from collections.abc import Mapping
from pathlib import Path

from relook.adapters.git import storage
from relook.adapters.git.repository import Repository
from relook.adapters.git.runner import find_repository_root
from relook.engine.errors import InvalidRequestError
from relook.engine.run_directory import RunDirectory
from relook.engine.status import Status, read_status
from relook.workflows.core.context import JobContext
from relook.workflows.core.roles import ProviderSelection, validate_role_assignments
from relook.workflows.modes.gate.config import GateConfig, GateRun
from relook.workflows.modes.gate.grant_states import CONFLICT_MESSAGE, SaveGrant, get_grant
from relook.workflows.modes.gate.graph import CLOSE, REPAIR, REVIEW, WAIT
from relook.workflows.modes.gate.repair_jobs import AwaitRepair
from relook.workflows.modes.gate.review_grant import ReviewGrant


def find_granted_run(path: Path | str | None, grant: ReviewGrant) -> RunDirectory | None:
    """Return the run directory at `path` if it contains the run that `grant` names."""
    if not path:
        return None
    run_directory = RunDirectory(Path(path).resolve())
    if not run_directory.store.exists():
        return None
    status = read_status(run_directory)
    is_granted_run = status["id"] == grant.run_id and status["status"] != Status.REFUSED
    return run_directory if is_granted_run else None


def find_owning_run(grant: ReviewGrant, root: Path) -> RunDirectory | None:
    """Return the run that `grant` names, if it exists and belongs to the repository at `root`."""
    if not (run_directory := find_granted_run(grant.run_directory, grant)):
        return None
    run_root = Path(read_status(run_directory)["repository"])
    if find_repository_root(run_root) != run_root:
        return None
    # A worktree shares the reservations of its repository, whereas a copy has its own.
    is_same_repository = _locate_object_store(root) == _locate_object_store(run_root)
    return run_directory if is_same_repository else None


def renew_reservation(run: GateRun, context: JobContext[GateConfig]) -> None:
    """Save the grant of `run` again, so that a run that was moved keeps its reservation.

    Raises `InvalidRequestError` if the run has lost the reservation, so that it spends no more.
    """
    if run.state not in (REVIEW, WAIT, REPAIR, CLOSE):
        return
    owns_unit = SaveGrant(grant=get_grant(run)).perform(context)
    # A waiting run must still be driven, to reach the outcome `superseded`.
    if not owns_unit and run.state is not WAIT:
        raise InvalidRequestError(CONFLICT_MESSAGE, code="reservation-lost")


def validate_same_request(
    run: GateRun,
    requested: GateConfig,
    selections: Mapping[str, ProviderSelection],
    run_directory: RunDirectory,
) -> None:
    """Raise `InvalidRequestError` unless the unfinished `run` does all that is `requested`."""
    if difference := _find_difference(run, requested, selections):
        raise InvalidRequestError(
            f"unit {requested.unit} is reserved by the unfinished run {run.id}, which {difference};"
            f" continue it with `relook resume {run_directory.path}`, or end it with"
            f" `relook amend {run.id} --reason R`",
            code="unit-reserved",
        )


def _find_difference(
    run: GateRun, requested: GateConfig, selections: Mapping[str, ProviderSelection]
) -> str | None:
    """Return how `run` differs from the request, as the end of "the run ...", or None."""
    config = run.plan
    submissions = run.list_results(AwaitRepair, all_states=True)
    if requested.repair_commit:
        repair_commits = (config.repair_commit, *(item.commit for item in submissions))
        is_same_commit = requested.repair_commit in repair_commits
    else:
        is_same_commit = not get_grant(run).is_superseded_tree(requested.target.head_tree)
    if not is_same_commit:
        return "is about another commit"
    planned_checks = set(config.checks).union(*(item.checks for item in submissions))
    if missing_checks := set(requested.checks) - planned_checks:
        return f"would not run the check `{min(missing_checks)}`"
    if config.role_assignments and config.unconfined != requested.unconfined:
        return f"started {'with' if config.unconfined else 'without'} --unconfined"
    try:
        validate_role_assignments(config.role_assignments, selections)
    except InvalidRequestError:
        roles = (f"the {name} {assignment}" for name, assignment in config.role_assignments.items())
        return f"has {' and '.join(roles)}"
    return None


def _locate_object_store(root: Path) -> Path:
    (path,) = storage.locate_git_paths(Repository(root).git, "objects")
    return path
