"""Compares a repair with the base of the reviewed change, to find what it only restores."""

from collections.abc import Collection

from relook.workflows.core.context import AnyContext
from relook.workflows.editing.weakened_checks import find_weakened_checks, removes_added_assertions


def find_net_weakened_checks(
    context: AnyContext, parent: str, repair: str, target_paths: Collection[str] = ()
) -> dict[str, str]:
    """Return how `repair` weakens the checks of `parent`, unless it restores those of the base.

    A test that the change only added is not in the base, and can go only with the whole change.
    """
    weakened_checks = find_weakened_checks(context, parent, repair, target_paths)
    target = context.config.target
    if not weakened_checks or target.base_tree == target.head_tree:
        return weakened_checks
    if not context.workspace.list_changes(target.base, repair):
        return {}
    weakened_before, weakened_after = (
        find_weakened_checks(context, target.base, revision) for revision in (parent, repair)
    )
    return {
        path: description
        for path, description in weakened_checks.items()
        if path not in weakened_before
        or path in weakened_after
        or removes_added_assertions(context, path, target.base, parent, repair)
    }


def list_reverted_paths(
    context: AnyContext, repair: str, repaired_paths: Collection[str]
) -> tuple[str, ...]:
    """Return those `repaired_paths` that the change edits, and `repair` has as the base does."""
    target = context.config.target
    if target.base_tree == target.head_tree:
        return ()
    reverted_paths = set(repaired_paths) - _find_changed_paths(context, target.base, repair)
    if reverted_paths:
        reverted_paths &= _find_changed_paths(context, target.base, target.head)
    return tuple(sorted(reverted_paths))


def _find_changed_paths(context: AnyContext, old: str, new: str) -> set[str]:
    changes = context.workspace.list_changes(old, new)
    return {path for change in changes for path in (change.path, change.old_path) if path}
