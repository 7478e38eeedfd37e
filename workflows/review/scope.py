"""Decides which files of a change must be reviewed, and partitions them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate

from relook.adapters.git.workspace import Change, Workspace
from relook.engine.errors import InvalidRequestError
from relook.engine.values import Value
from relook.workflows.caching.cacheable_job import ReusedResult
from relook.workflows.core.context import AnyContext
from relook.workflows.core.paths import get_module_name
from relook.workflows.review import skipping
from relook.workflows.review.diffs import measure_patch, measure_patch_lines
from relook.workflows.review.partitions import MAX_LINE_BYTES, Partition, partition_files
from relook.workflows.review.snippets import list_changed_names

MAX_REFERENCING_FILES = 20  # A name in more files than this is too common to identify callers.
MAX_FILE_LIST_BYTES = 64 << 10  # In the prompt of one review of a whole change.


class Scope(Value):
    files: tuple[str, ...]  # Every file of the change that needs a review.
    skipped: dict[str, str]  # Path to the rule that excludes it.
    partitions: tuple[Partition, ...]  # The part of `files` that is due for a review now.
    unreadable: dict[str, str] = {}  # Those `files` that no partition can have, with the reasons.
    reused_results: tuple[ReusedResult, ...] = ()  # Of the first `partitions`, from the cache.
    stores_results: bool = False  # Whether the reviews of the others are to be cached.

    @property
    def unread_partitions(self) -> tuple[Partition, ...]:
        """The partitions that need a call."""
        return self.partitions[len(self.reused_results) :]

    @property
    def readable_files(self) -> tuple[str, ...]:
        return tuple(path for path in self.files if path not in self.unreadable)

    @property
    def listed_files(self) -> tuple[str, ...]:
        """The first readable files, whose paths together are within `MAX_FILE_LIST_BYTES`."""
        paths = self.readable_files
        sizes = accumulate(len(f'"{path}", '.encode(errors="replace")) for path in paths)
        return paths[: sum(total_bytes <= MAX_FILE_LIST_BYTES for total_bytes in sizes)]


def find_exclusion_reason(context: AnyContext, path: str) -> str | None:
    """Return a skip reason if the configuration excludes `path` from review, or else None."""
    if context.is_excluded(path):
        return "excluded by the configuration"
    return None


def validate_skipped_files(
    context: AnyContext, role_name: str, paths: Iterable[str], option: str
) -> None:
    """Raise `InvalidRequestError` if `paths` has a source file that the role cannot review."""
    provider = context.providers[role_name]
    for path in sorted(paths):
        reason = provider.get_skip_reason(path)
        if reason and skipping.is_source_file(path) and not context.is_excluded(path):
            raise InvalidRequestError(
                f"nobody would review {path}: {reason}; name an agent with {option}",
                code="no-supported-files",
            )


def compute_scope(
    context: AnyContext,
    role_name: str,
    base: str,
    head: str,
    *,
    last_reviewed_commit: str | None = None,
    forced_paths: Collection[str] = (),
) -> Scope:
    """Return the scope of a review, by `role_name`, of the change from `base` to `head`.

    With `last_reviewed_commit`, the partitions have only the files that changed since that commit,
    the files that those affect, and `forced_paths`.
    """
    workspace, omitted_files = context.workspace, context.config.target.skipped
    changes, patches = workspace.list_changes(base, head), context.get_patches(base, head)
    generated_files = find_generated_changes(workspace, base, head, changes, omitted_files)
    omission_reasons = omitted_files | _find_omission_reasons(changes, patches)

    skipped, files = {}, []
    provider = context.providers[role_name]
    provider_reasons: dict[str, str] = {}
    deleted_paths = {change.path for change in changes if change.status == "deleted"}
    for path in dict.fromkeys([*omitted_files, *(change.path for change in changes)]):
        if reason := generated_files.get(path) or find_exclusion_reason(context, path):
            skipped[path] = omitted_files.get(path, reason)
            omission_reasons.pop(path, None)
        elif path in deleted_paths and path in omission_reasons:
            skipped[path] = omission_reasons.pop(path)
        elif path in deleted_paths and not provider.is_agent:
            skipped[path] = "deleted, which leaves nothing to analyse"
        elif path in omission_reasons:
            continue
        elif reason := provider.get_skip_reason(path):
            (skipped if path in deleted_paths else provider_reasons)[path] = reason
        else:
            files.append(path)
    unreadable = skipping.find_unreadable_sources(workspace, head, omission_reasons)
    unreadable |= skipping.find_unsupported_sources(workspace, head, provider_reasons)
    omission_reasons |= provider_reasons
    skipped |= {path: reason for path, reason in omission_reasons.items() if path not in unreadable}

    due_paths = set(files)
    if last_reviewed_commit:
        due_paths = {*forced_paths, *_find_affected_paths(context, last_reviewed_commit, head)}
    partitions = partition_change(context, base, head, filter(due_paths.__contains__, files))
    return Scope(
        files=(*files, *unreadable),
        skipped=skipped,
        partitions=tuple(partitions),
        unreadable=unreadable,
    )


def _find_omission_reasons(changes: Sequence[Change], patches: Mapping[str, str]) -> dict[str, str]:
    """Return the reason for each of `changes` whose diff cannot be given to a reviewer."""
    reasons = {}
    for change in changes:
        if change.skip_reason:
            reasons[change.path] = change.skip_reason
        elif _has_oversized_line(patches[change.path]):
            reasons[change.path] = skipping.LINE_TOO_LONG
    return reasons


def partition_change(
    context: AnyContext, base: str, head: str, paths: Iterable[str]
) -> list[Partition]:
    """Partition `paths` by the sizes of their diffs from `base` to `head`."""
    patches = context.get_patches(base, head)
    sizes = {path: measure_patch(patches[path]) for path in paths}
    return partition_files(sizes, measure_lines=lambda path: measure_patch_lines(patches[path]))


def _has_oversized_line(patch: str) -> bool:
    return len(patch.encode()) > MAX_LINE_BYTES and max(measure_patch_lines(patch)) > MAX_LINE_BYTES


def find_generated_changes(
    workspace: Workspace,
    base: str,
    head: str,
    changes: Sequence[Change],
    omitted_paths: Collection[str],
) -> dict[str, str | None]:
    """Return skip reasons for generated files. A change earns none by renaming or minifying."""
    old_paths = {change.path: change.old_path or change.path for change in changes}
    all_paths = {*omitted_paths, *old_paths, *old_paths.values()}
    reasons = skipping.find_generated_files(workspace, workspace.list_files(base), all_paths)
    bundles = [path for path in old_paths if skipping.is_bundle_path(path) and path not in reasons]
    for path, old_path in old_paths.items():
        if not reasons.get(old_path):
            reasons[path] = None
    old_contents = workspace.read_files(base, [old_paths[path] for path in bundles])
    new_contents = workspace.read_files(head, bundles)
    for path, *contents in zip(bundles, old_contents, new_contents, strict=True):
        versions = list(filter(None, contents))
        if versions and all(map(skipping.is_minified, versions)):
            reasons[path] = skipping.MINIFIED
    return reasons


def _find_affected_paths(context: AnyContext, old_commit: str, new_commit: str) -> set[str]:
    """Return the changed files, and the files that name them or an edited definition."""
    workspace = context.workspace
    changes = workspace.list_changes(old_commit, new_commit)
    changed_paths = {path for change in changes for path in (change.path, change.old_path) if path}
    module_names = set(map(get_module_name, changed_paths)) - {""}
    names = list_changed_names(context, old_commit, new_commit)
    importers = workspace.find_files_with_words(new_commit, sorted(module_names))
    callers = workspace.find_files_with_words(new_commit, sorted(names))
    return {*changed_paths, *importers, *(callers if len(callers) <= MAX_REFERENCING_FILES else ())}
