"""Adopts a run directory that was copied from another path or another machine."""

from pathlib import Path

from relook.application.client_context import ClientContext
from relook.application.mode_registry import validate_mode_name
from relook.application.run_identity import compute_identity
from relook.application.run_index import RunIndex
from relook.application.stored_run import open_run_for_writing
from relook.engine.errors import InvalidRequestError
from relook.engine.run_directory import RunDirectory
from relook.engine.status import read_status
from relook.engine.values import replace_fields


def relocate_if_moved(context: ClientContext, run_directory: RunDirectory) -> None:
    """Attach a run whose directory or repository has moved to the client's repository."""
    status = read_status(run_directory)
    validate_mode_name(status["mode"])
    stored_repository = Path(status["repository"])
    if status["home"] == str(run_directory.path) and stored_repository.is_dir():
        return
    repository = context.find_repository()
    if run_directory.path.is_relative_to(repository) or not (repository / ".git").exists():
        # The client is not in a checkout that could be the run's.
        if not stored_repository.is_dir():
            raise InvalidRequestError(
                f"the run's repository {stored_repository} does not exist; run this in a clone of"
                " it, or repeat the command that started the run",
                code="checkout-not-found",
            )
        repository = stored_repository
    relocate_run(context, run_directory, repository)


def relocate_run(context: ClientContext, run_directory: RunDirectory, repository: Path) -> None:
    """Store the current paths of the run, its `repository` and the client's config file.

    A run has its own copy of everything that it reviews, so nothing else needs to change.
    """
    status = read_status(run_directory)
    labels = {"home": str(run_directory.path), "repository": str(repository)}
    if all(status[key] == value for key, value in labels.items()):
        return
    with run_directory.acquire_lock(), open_run_for_writing(run_directory) as (mode, run):
        target = replace_fields(run.plan.target, root=str(repository))
        config = replace_fields(run.plan, target=target)
        if context.config_path:
            config = replace_fields(config, user_config_path=str(context.config_path.resolve()))
        identity = compute_identity(mode, config)  # The stored label may have an older version.
        run_directory.path.chmod(0o700)
        index = RunIndex(context.state_directory, repository)
        index.add_run(mode.name, identity, run.id, run_directory)
        run.store.set_plan(config)
        run.store.set_labels(labels | {"identity": identity})
        run.store.commit_transaction()
