"""Find the commit against which a change is compared."""

from relook.adapters.git.repository import Repository
from relook.engine.errors import InvalidRequestError


def resolve_merge_base(
    repository: Repository, head: str, base: str | None, dirty: bool
) -> tuple[str, str]:
    """Return the merge base of `head` and `base`, and a short label for `base`.

    `base` defaults to the default branch. If there is none and `dirty` is set, it is HEAD. If it is
    a local branch, and `head` has later commits of its upstream, the upstream replaces it.
    """
    if base is None:
        base = repository.find_default_branch() or ("HEAD" if dirty else None)
    if base is None:
        problem = "There is no default branch to compare with."
        if repository.is_shallow():
            raise InvalidRequestError(
                f"{problem} This clone is shallow; deepen it with: "
                "git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'",
                code="shallow-clone",
            )
        raise InvalidRequestError(
            f"{problem} Specify the base, as in: relook fix HEAD <base>", code="no-default-branch"
        )
    label = _shorten_ref(base)
    if merge_base := repository.find_merge_base(repository.resolve_commit(base), head):
        upstream = _find_upstream(repository, base)
        upstream_base = upstream and repository.find_merge_base(upstream, head)
        if (
            upstream
            and upstream_base
            and upstream_base != merge_base
            # If the upstream contains all of `head`, the user is reviewing those very commits.
            and (dirty or upstream_base != head)
            and repository.find_merge_base(merge_base, upstream_base) == merge_base
        ):
            return upstream_base, _shorten_ref(upstream)
        return merge_base, label
    if repository.is_shallow():
        raise InvalidRequestError(
            f"This shallow clone has no merge base with {label}. "
            "Deepen it with: git fetch --unshallow",
            code="shallow-clone",
        )
    raise InvalidRequestError(
        f"The change shares no history with {label}. Specify another base.", code="no-merge-base"
    )


def _find_upstream(repository: Repository, name: str) -> str | None:
    """Return the full ref of the remote branch that the local branch `name` tracks, or None."""
    ref = "refs/heads/" + name.removeprefix("refs/").removeprefix("heads/")
    output = repository.git.read_text("for-each-ref", "--format=%(refname) %(upstream)", ref)
    upstream = dict(line.split(" ") for line in output.splitlines()).get(ref, "")
    is_remote = upstream.startswith("refs/remotes/")
    return upstream if is_remote and upstream in repository.list_refs(upstream) else None


def _shorten_ref(ref: str) -> str:
    return ref.removeprefix("refs/remotes/").removeprefix("refs/heads/")
