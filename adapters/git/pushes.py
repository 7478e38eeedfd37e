"""Determines the new commits of a push, from the input of git's `pre-push` hook."""

from typing import NamedTuple

from relook.adapters.git.repository import Repository
from relook.engine.errors import InvalidRequestError

# Gerrit, Gitea and Forgejo open a review for a push to `refs/for/BRANCH`.
_BRANCH_PREFIXES = ("refs/heads/", "refs/for/")


class RefUpdate(NamedTuple):
    """One line of the hook's input. An id of zeros means that the ref does not exist."""

    local_ref: str
    local_id: str
    remote_ref: str
    remote_id: str


class PushedChange(NamedTuple):
    ref: str
    base: str


def parse_ref_updates(text: str) -> list[RefUpdate]:
    updates = []
    for line in filter(None, text.split("\n")):
        # The local ref is as the user typed it, and `HEAD@{1 day ago}` has spaces.
        if len(fields := line.rsplit(" ", 3)) != len(RefUpdate._fields):
            raise InvalidRequestError(
                f"{line!r} is not a line that git gives to a pre-push hook", code="invalid-value"
            )
        updates.append(RefUpdate(*fields))
    return updates


def find_pushed_change(repository: Repository, update: RefUpdate) -> PushedChange | None:
    """Return the commits of `update` that no remote has, or None if there are none.

    A deletion has none, and neither has a ref that is not a branch, such as a tag.
    """
    if not update.remote_ref.startswith(_BRANCH_PREFIXES) or not update.local_id.strip("0"):
        return None
    head = repository.resolve_commit(update.local_id)
    remote_tips = repository.select_existing_commits([update.remote_id])
    lines = repository.git.read_text(
        "rev-list", "--boundary", head, "--not", "--remotes", *remote_tips, "--"
    ).split()
    if not lines:
        return None
    boundaries = [line.removeprefix("-") for line in lines if line.startswith("-")]
    base = _select_base(repository, head, boundaries) if boundaries else repository.get_empty_tree()
    return PushedChange(_name_commit(repository, update.local_ref, head), base)


def _select_base(repository: Repository, head: str, boundaries: list[str]) -> str:
    """Return the published commit against which `head` shows the fewest commits of others."""
    candidates = repository.git.read_text("merge-base", "--independent", *boundaries).split()
    if len(candidates) == 1:
        return candidates[0]
    # The push has a merge. The side that was merged in is the one with other people's commits.
    own_history = repository.git.read_text("rev-list", "--first-parent", head, "--").split()
    merged_tips = [commit for commit in candidates if commit not in own_history]
    return min(
        merged_tips,
        key=lambda tip: int(repository.git.read_text("rev-list", "--count", f"{tip}..{head}")),
    )


def _name_commit(repository: Repository, local_ref: str, commit: str) -> str:
    """Return the branch that is pushed, so that reviews of it are compared, or else `commit`."""
    branch = repository.get_branch() if local_ref == "HEAD" else None
    if local_ref.startswith("refs/heads/"):
        branch = local_ref.removeprefix("refs/heads/")
    return branch if branch and repository.resolve_commit(branch) == commit else commit
