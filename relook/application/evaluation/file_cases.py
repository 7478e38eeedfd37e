"""Selects the cases of label files, and resolves them in local repositories. Fetches nothing."""

from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from relook.adapters.git import case_repository
from relook.adapters.git.history import list_commit_messages
from relook.adapters.git.repository import Repository
from relook.adapters.git.runner import GitError
from relook.adapters.git.workspace import Workspace
from relook.engine.errors import InvalidRequestError
from relook.workflows.modes.eval.case_files import CaseSpec, read_case_file
from relook.workflows.modes.eval.config import MAX_CASE_COUNT, MAX_LABEL_COUNT, Case
from relook.workflows.review.intent import MAX_COMMIT_COUNT


def select_case_specs(
    paths: Sequence[Path], patterns: Sequence[str], limit: int | None
) -> list[CaseSpec]:
    """Return the first `limit` cases of the files `paths` whose id matches one of `patterns`."""
    specs = [
        spec
        for spec in _merge_specs([*read_case_file(path) for path in dict.fromkeys(paths)])
        if not patterns or any(fnmatchcase(spec.id, pattern) for pattern in patterns)
    ][:limit]
    if not specs:
        condition = f" whose id matches {' or '.join(patterns)}" if patterns else ""
        raise InvalidRequestError(f"the files have no case{condition}", code="no-cases")
    if len(specs) > MAX_CASE_COUNT:
        raise InvalidRequestError(
            f"the files have {len(specs)} cases, and the limit is {MAX_CASE_COUNT}; select fewer"
            " with --limit or --case",
            code="too-many-cases",
        )
    for spec in specs:
        if len(spec.labels) > MAX_LABEL_COUNT:
            raise InvalidRequestError(
                f"the case {spec.id} has more than {MAX_LABEL_COUNT} labels", code="invalid-value"
            )
    return specs


def _merge_specs(specs: Sequence[CaseSpec]) -> list[CaseSpec]:
    """Join the labels that several entries give to one change."""
    specs_by_id: dict[str, CaseSpec] = {}
    for spec in specs:
        earlier = specs_by_id.get(spec.id, spec._replace(labels=()))
        if earlier._replace(labels=spec.labels) != spec:
            raise InvalidRequestError(
                f"two different cases have the id {spec.id!r}; rename one", code="invalid-value"
            )
        specs_by_id[spec.id] = spec._replace(labels=(*earlier.labels, *spec.labels))
    return list(specs_by_id.values())


def locate_repository(spec: CaseSpec, default: Path, clones_directory: Path | None) -> Path:
    """Return the repository of `spec`. `clones_directory` has one clone at each `OWNER/NAME`."""
    if not spec.github_name:
        path, advice = spec.repository or default, "correct its `repository`"
    elif clones_directory:
        path = clones_directory / spec.github_name
        advice = (
            f"run `git clone --mirror https://github.com/{spec.github_name} {path}`,"
            " or select other cases with --case"
        )
    else:
        raise InvalidRequestError(
            f"the case {spec.id} is in another repository; name a directory that has a clone at"
            f" {spec.github_name} with --repositories",
            code="missing-option",
        )
    with suppress(GitError):
        Repository(path).git("rev-parse", "--git-dir")
        return path.resolve()
    raise InvalidRequestError(
        f"the case {spec.id} needs a git repository at {path}; {advice}", code="case-unavailable"
    )


def pin_case(spec: CaseSpec, repository: Repository, workspace: Workspace) -> Case:
    """Store the change of `spec` in `workspace`, which reads the objects of `repository`."""
    head = _resolve_revision(spec, repository, spec.head)
    if spec.base:
        base = _resolve_revision(spec, repository, spec.base)
    else:
        base = _infer_pull_request_base(spec, repository, head)
    merge_base = repository.find_merge_base(base, head)
    if merge_base is None or merge_base == head:
        raise InvalidRequestError(
            f"the case {spec.id} has no change: its base {base[:12]} contains its head, or shares"
            f" no history with it in {repository.root}",
            code="case-unavailable",
        )
    case_repository.validate_objects(workspace, merge_base, head)
    if not spec.credit:  # The user can correct only their own labels.
        _validate_locations(spec, workspace, head)
    messages = list_commit_messages(workspace.git, merge_base, head, MAX_COMMIT_COUNT)
    change = case_repository.isolate_change(
        workspace, workspace.get_tree_id(merge_base), workspace.get_tree_id(head), messages[::-1]
    )
    return Case(
        id=spec.id, base=change.base, head=change.head, labels=spec.labels, intent=spec.intent
    )


def _resolve_revision(spec: CaseSpec, repository: Repository, revision: str) -> str:
    try:
        return repository.resolve_commit(revision)
    except InvalidRequestError as error:
        raise InvalidRequestError(
            f"the case {spec.id} needs the commit {revision}, which {repository.root} does not"
            " have; fetch it there, or select other cases with --case",
            code="case-unavailable",
        ) from error


def _infer_pull_request_base(spec: CaseSpec, repository: Repository, head: str) -> str:
    """Use the user's `base` ref, or else GitHub's test merge, or else the default branch."""
    prefix = spec.head.removesuffix("/head")
    refs = repository.list_refs(prefix)
    for ref, suffix in ((f"{prefix}/base", ""), (f"{prefix}/merge", "^")):
        if ref in refs:
            return _resolve_revision(spec, repository, ref + suffix)
    branch = _resolve_revision(spec, repository, repository.find_default_branch() or "HEAD")
    return case_repository.find_merged_base(repository, head, branch) or branch


def _validate_locations(spec: CaseSpec, workspace: Workspace, head: str) -> None:
    """Reject a label that no finding could match, since it would lower every recall silently."""
    for location in (*label.locations for label in spec.labels):
        content = workspace.read_file(head, location.file)
        if content is None or location.line_start > content.count(b"\n") + 1:
            raise InvalidRequestError(
                f"the case {spec.id} has a label at {location.file}:{location.line_start}, which"
                f" does not exist in {spec.head}",
                code="invalid-value",
            )
