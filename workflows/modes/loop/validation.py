"""Rejects a `loop` configuration that could not give a trustworthy result."""

from pathlib import Path

from relook.adapters.git.repository import Repository
from relook.engine.errors import InvalidRequestError
from relook.workflows.modes.loop.config import BUILDER_ROLE, LoopConfig
from relook.workflows.modes.loop.frozen_files import list_referenced_graders


def validate_config(config: LoopConfig) -> None:
    """Raise `InvalidRequestError` if the builder or the user's evals are unusable."""
    suite, builder = config.user_suite, config.role_assignments[BUILDER_ROLE]
    if not builder.is_agent:
        raise InvalidRequestError(
            f"{builder} cannot build a task; name an agent as --builder", code="agent-required"
        )
    if config.only_loop and not suite.eval:
        raise InvalidRequestError(
            "--only-loop writes no evals; give them with --check or --evals", code="no-evals"
        )
    if config.only_loop and suite.needs_rollback_eval(suite.risk):
        raise InvalidRequestError(
            f"{suite.risk} risk needs an eval with `rollback = true`; add one",
            code="no-rollback-eval",
        )
    uncommitted_paths = Repository(Path(config.target.root)).list_uncommitted_paths()
    if graders := list_referenced_graders(suite, config.target.root, uncommitted_paths):
        raise InvalidRequestError(
            f"an eval runs {', '.join(graders)}, which differs from your last commit; "
            "commit it first, or the work would be graded by another version",
            code="uncommitted-grader",
        )
