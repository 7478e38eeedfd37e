"""Adapts the message of a run's commit to the convention of the user's repository."""

from collections.abc import Sequence
from functools import lru_cache

from relook.adapters.git.commit_convention import detect_convention
from relook.workflows.core.context import JobContext
from relook.workflows.core.run_config import RunConfig

# A draft is committed again each time that it is rebased, and the pinned history never changes.
_detect_pinned_convention = lru_cache(maxsize=64)(detect_convention)


def apply_commit_convention(
    context: JobContext[RunConfig], message: str, changed_paths: Sequence[str]
) -> str:
    """Return `message` in the repository's convention.

    It reads only the pinned history, so a commit that is repeated after a crash has the same id.
    """
    git, target = context.workspace.git, context.config.target
    convention = _detect_pinned_convention(git, target.base, target.head, tuple(changed_paths))
    return convention.format_message(message)
