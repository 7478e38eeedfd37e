"""Finds the paths that a case-insensitive file system, such as APFS, does not distinguish."""

import unicodedata
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from relook.adapters import filesystem


def is_case_insensitive(existing_path: Path) -> bool:
    """Return whether the file system of `existing_path`, whose name has a letter, ignores case."""
    return existing_path.with_name(existing_path.name.swapcase()).exists()


def find_ambiguous_paths(paths: Collection[bytes], hidden_paths: Collection[bytes]) -> set[bytes]:
    """Return the paths to hide as well on a case-insensitive file system.

    They are the other spellings of `hidden_paths`, which a CLI would load as its configuration, and
    those of `paths` that would overwrite each other and then appear to be modified.
    """
    hidden_names = set(map(_fold_case, hidden_paths))
    counts_by_name = Counter(map(_fold_case, paths))
    parents = filesystem.collect_parents(set(paths))
    counts_by_name.update(set(map(_fold_case, parents)))  # Directories merge without a conflict.
    return {
        path
        for path in (*paths, *parents)
        if (name := _fold_case(path)) in hidden_names or counts_by_name[name] > 1
    }


def _fold_case(path: bytes) -> str:
    return unicodedata.normalize("NFD", path.decode(errors="surrogateescape")).casefold()
