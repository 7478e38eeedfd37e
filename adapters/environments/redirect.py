"""Redirect a project's imports from the user's checkout to the candidate's working tree.

A copy of this file is put on PYTHONPATH as `sitecustomize`. Listing the candidate's directories
there is not enough: they would shadow the standard library, and a module that the candidate deleted
would still be found through an editable install.

It runs in the project's interpreter, so it must work on Python 3.7 with only the standard library.
"""

import os
import sys
from hashlib import sha256
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec

_MODULE_DIRECTORY = os.path.dirname(__file__)


def redirect_imports(root_hash: str, tree: str, source_roots: "dict[str, list[str]]") -> None:
    """Make this interpreter import from `tree` whatever it would import from the user's checkout.

    Args:
        root_hash: The `hash_path` of the user's checkout. A worker must not learn the path itself.
        tree: The candidate's directory.
        source_roots: The top-level module names in each import directory of the candidate.
    """
    installed_roots = [
        directory for directory, names in source_roots.items() if any(map(find_spec, names))
    ]
    sys.path[:] = [_relocate_path(entry, root_hash, tree) for entry in sys.path]
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # A finder module of a setuptools editable install.
            for package, path in getattr(module, "MAPPING", {}).items():
                module.MAPPING[package] = _relocate_path(path, root_hash, tree)
            for paths in getattr(module, "NAMESPACES", {}).values():
                paths[:] = [_relocate_path(path, root_hash, tree) for path in paths]
    # A non-editable install is a copy of the original, so the candidate must precede it.
    site_indexes = [index for index, entry in enumerate(sys.path) if entry.endswith("-packages")]
    insert_index = min(site_indexes, default=len(sys.path))
    sys.path[insert_index:insert_index] = installed_roots
    _run_shadowed_sitecustomize()


def hash_path(path: str) -> str:
    return sha256(os.fsencode(path)).hexdigest()


def _relocate_path(path: str, root_hash: str, tree: str) -> str:
    """Return the equivalent of `path` in `tree` if it is in the user's checkout, or else `path`.

    The interpreter's own files, this module and `tree` stay in place, even inside the checkout.
    """
    real_path = root = os.path.realpath(path)
    while hash_path(root) != root_hash:
        if root == os.path.dirname(root):
            return path
        root = os.path.dirname(root)
    prefixes = [os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)]
    nested_prefixes = [prefix for prefix in prefixes if prefix != root and _is_within(prefix, root)]
    excluded_directories = [tree, _MODULE_DIRECTORY, *nested_prefixes]
    if any(_is_within(real_path, directory) for directory in excluded_directories):
        return path
    return tree + real_path[len(root) :]


def _is_within(path: str, directory: str) -> bool:
    return (path + os.sep).startswith(directory + os.sep)


def _run_shadowed_sitecustomize() -> None:
    """Run the `sitecustomize` that the interpreter would have imported without this one."""
    later_entries = sys.path[sys.path.index(_MODULE_DIRECTORY) + 1 :]
    spec = PathFinder.find_spec("sitecustomize", later_entries)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))
