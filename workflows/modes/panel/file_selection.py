"""Selects and measures the files that a panel reviews."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from relook.adapters.git.encodings import convert_to_utf8
from relook.adapters.git.objects import find_content_skip_reason
from relook.adapters.git.workspace import TreeEntry
from relook.engine.errors import InvalidRequestError
from relook.workflows.core.context import JobContext
from relook.workflows.core.paths import is_test
from relook.workflows.modes.panel.config import SLOT_A, SLOT_B, SLOTS, PanelConfig
from relook.workflows.modes.panel.related_tests import RelatedTestIndex
from relook.workflows.modes.panel.spec import iter_matching_entries, matches_entries
from relook.workflows.review import skipping
from relook.workflows.review.coverage import describe_unreviewed_files
from relook.workflows.review.partitions import MAX_LINE_BYTES, Size
from relook.workflows.review.scope import (
    find_exclusion_reason,
    find_generated_changes,
    validate_skipped_files,
)


@dataclass(frozen=True)
class FileSelection:
    paths: list[str]  # The files to review, sorted.
    skipped: dict[str, str]  # Path to the rule that excludes it.
    unreadable: dict[str, str]  # The source files that no reader can be given, with the reasons.
    sizes: dict[str, Size]  # Of `paths`, the test files, and the files that are read for context.
    test_index: RelatedTestIndex


def select_files(context: JobContext[PanelConfig]) -> FileSelection:
    """Apply the configuration to the pinned tree.

    Raises `InvalidRequestError` if an entry matches no file, or if no source file is readable.
    """
    config, spec = context.config, context.config.job
    files = context.workspace.list_files(config.target.head)
    all_paths = [*config.target.skipped, *(file.path for file in files)]
    _validate_entries(config, all_paths)
    requested_paths = _filter_requested_paths(config, all_paths)
    # Path to the reason why it cannot be given to a reader.
    omission_reasons = {file.path: reason for file in files if (reason := file.skip_reason)}
    if config.base_tree:  # The part of a large file around its changes can be read.
        for path in context.get_patches(config.base_tree, config.target.head):
            omission_reasons.pop(path, None)
    omission_reasons |= config.target.skipped
    generated_files = _find_generated_files(context, files, requested_paths)
    skipped = _find_skipped_files(context, sorted(requested_paths), generated_files)
    provider_reasons = _find_provider_reasons(
        context, requested_paths - skipped.keys() - config.target.skipped.keys()
    )
    # A survey of a whole project with a single-language provider is not expected to read the rest.
    unsupported = skipping.find_unsupported_sources(
        context.workspace, config.target.head, {} if config.changed is None else provider_reasons
    )
    skipped |= {
        path: reason for path, reason in provider_reasons.items() if path not in unsupported
    }
    included_paths = requested_paths - skipped.keys() - unsupported.keys()

    excluded_entries = set(spec.exclude)
    context_entries = {entry for subject in spec.areas or () for entry in subject.also_read}

    def is_supporting_file(file: TreeEntry) -> bool:
        is_useful = is_test(file.path) or matches_entries(file.path, context_entries)
        return is_useful and not (file.skip_reason or matches_entries(file.path, excluded_entries))

    readable_paths = included_paths - omission_reasons.keys()
    needed_files = [
        file for file in files if file.path in readable_paths or is_supporting_file(file)
    ]
    undecided_paths = () if config.base_tree else readable_paths - generated_files.keys()
    bundle_paths = set(filter(skipping.is_bundle_path, undecided_paths))
    sizes, test_index, content_reasons = _scan_files(context, needed_files, bundle_paths)
    omission_reasons = {
        path: reason
        for path, reason in (content_reasons | omission_reasons).items()
        if path in included_paths
    }
    unreadable = unsupported | skipping.find_unreadable_sources(
        context.workspace, config.target.head, omission_reasons
    )
    skipped |= {path: reason for path, reason in omission_reasons.items() if path not in unreadable}
    if not (paths := sorted(included_paths - omission_reasons.keys())):
        if reason := describe_unreviewed_files(unreadable):
            raise InvalidRequestError(reason, code="unreadable-source")
        # An empty scope passes, which it must not if the slots could not read what was in it.
        exempt_entries = {*spec.exclude, *(spec.support or ())}
        unexempted_paths = [path for path in skipped if not matches_entries(path, exempt_entries)]
        for slot in SLOTS:
            validate_skipped_files(context, slot, unexempted_paths, "--slots")
    return FileSelection(paths, skipped, unreadable, sizes, test_index)


def _validate_entries(config: PanelConfig, paths: Iterable[str]) -> None:
    """Raise `InvalidRequestError` for an entry of `config` that matches none of `paths`."""
    entries = [*config.job.iter_entries(), *(("PATH", entry) for entry in config.paths)]
    if not entries:
        return
    root = config.target.root
    valid_entries = {entry for path in paths for entry in iter_matching_entries(path)}
    valid_entries |= {f"{path}/" for path in config.target.skipped}  # Directories not traversed.
    for key, entry in entries:
        exists = os.path.isdir if entry.endswith("/") else os.path.isfile
        # An excluded path that git ignores is on disk, but not in the tree.
        if entry in valid_entries or (key == "exclude" and exists(f"{root}/{entry}")):
            continue
        hint = "end a directory with /" if f"{entry}/" in valid_entries else "correct or remove it"
        raise InvalidRequestError(
            f"{key}: {entry!r} matches no file in {root}; {hint}", code="no-matching-files"
        )


def _filter_requested_paths(config: PanelConfig, paths: Iterable[str]) -> set[str]:
    for entries in (config.job.files, config.paths or None, config.changed):
        if entries is not None:
            entry_set = set(entries)
            paths = [path for path in paths if matches_entries(path, entry_set)]
    return set(paths)


def _find_generated_files(
    context: JobContext[PanelConfig], files: Iterable[TreeEntry], paths: set[str]
) -> dict[str, str | None]:
    """Apply the `.gitattributes` files of the base, if any. A file that the user names is read."""
    config, workspace = context.config, context.workspace
    if base := config.base_tree:
        head = config.target.head
        changes = workspace.list_changes(base, head)
        reasons = find_generated_changes(workspace, base, head, changes, config.target.skipped)
    else:
        changed_paths = set(config.changed or ())
        trusted_files = (file for file in files if file.path not in changed_paths)
        reasons = skipping.find_generated_files(workspace, trusted_files, paths)
    return reasons | dict.fromkeys([*config.paths, *(config.job.files or ())])


def _find_skipped_files(
    context: JobContext[PanelConfig],
    paths: Iterable[str],
    generated_files: Mapping[str, str | None],
) -> dict[str, str]:
    spec = context.config.job
    excluded_entries, support_entries = set(spec.exclude), set(spec.support or ())

    def find_reason(path: str) -> str | None:
        if support_entries and matches_entries(path, support_entries):
            return "support, which is not reviewed"
        if excluded_entries and matches_entries(path, excluded_entries):
            return "excluded by the job"
        return find_exclusion_reason(context, path) or generated_files.get(path)

    omitted_files = context.config.target.skipped
    return {
        path: omitted_files.get(path, reason) for path in paths if (reason := find_reason(path))
    }


def _find_provider_reasons(context: JobContext[PanelConfig], paths: set[str]) -> dict[str, str]:
    """Return the skip reason of each of `paths` that either slot's provider cannot read."""
    first, second = context.providers[SLOT_A], context.providers[SLOT_B]
    return {
        path: reason
        for path in sorted(paths)
        if (reason := first.get_skip_reason(path) or second.get_skip_reason(path))
    }


def _scan_files(
    context: JobContext[PanelConfig], files: Sequence[TreeEntry], bundle_paths: set[str]
) -> tuple[dict[str, Size], RelatedTestIndex, dict[str, str]]:
    """Return the sizes of the text `files`, an index of the tests, and the others' skip reasons.

    Only `bundle_paths` can be skipped as minified. Each file is read once.
    """
    sizes, test_index, skip_reasons = {}, RelatedTestIndex(), {}
    audits_coverage = context.config.job.coverage
    contents = map(convert_to_utf8, context.workspace.read_blobs(file.blob for file in files))
    for file, content in zip(files, contents, strict=True):
        if reason := find_content_skip_reason(content):
            skip_reasons[file.path] = reason
        elif file.path in bundle_paths and skipping.is_minified(content):
            skip_reasons[file.path] = skipping.MINIFIED
        elif len(content) > MAX_LINE_BYTES and max(map(len, content.split(b"\n"))) > MAX_LINE_BYTES:
            skip_reasons[file.path] = skipping.LINE_TOO_LONG
        else:
            sizes[file.path] = Size(content.count(b"\n", 0, -1) + 1, len(content))
            if audits_coverage and is_test(file.path):
                test_index.add_test(file.path, content)
    return sizes, test_index, skip_reasons
