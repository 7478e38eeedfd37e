"""Select the build caches that a checks' tree keeps for the next commit.

A cache is kept only if its tool validates it by content, or if no commit can change its inputs.
Nothing that was built from the project's own source is kept as a program or a library.
"""

import json
import os
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from relook.adapters import filesystem

_CARGO_PROFILE_PATTERNS = ("target/*/.fingerprint", "target/*/*/.fingerprint")
_CARGO_UNIT_DIRECTORIES = (".fingerprint", "build", "deps")
_CARGO_VENDOR_MARKER = ".cargo-checksum.json"
_BUILD_INFO_PATTERNS = ("*.tsbuildinfo", "*/*.tsbuildinfo", "node_modules/.tmp/*.tsbuildinfo")
_DECLARATION_SUFFIXES = (".d.ts", ".d.mts", ".d.cts")
# Go keeps its content-addressed build cache outside the tree. It also caches test results there,
# without tracking the files that a test's child processes read.
_GO_PREAMBLE = 'export GOFLAGS="-count=1 $(go env GOFLAGS 2>/dev/null)"; '


def retain_build_caches(tree: Path, tracked_paths: Collection[str]) -> list[str]:
    """Return the paths in `tree` to keep when it is reset to a commit that has `tracked_paths`."""
    paths = list(map(PurePosixPath, tracked_paths))
    # Cargo assumes that a vendored package never changes, but a commit can edit it.
    is_vendored = any(path.name == _CARGO_VENDOR_MARKER for path in paths)
    cache_paths: set[Path] = set()
    for path in paths:
        if path.name == "Cargo.toml" and not is_vendored:
            cache_paths.update(_iter_cargo_caches(tree / path.parent))
        elif path.name.startswith("tsconfig") and path.suffix == ".json":
            for file in _iter_build_info_files(tree, tree / path.parent):
                is_tracked = str(file.relative_to(tree)) in tracked_paths
                if not is_tracked and file not in cache_paths and _retain_build_info(file):
                    cache_paths.add(file)
    return sorted(str(path.relative_to(tree)) for path in cache_paths)


def build_cache_preamble(tree: Path) -> str:
    """Return shell commands that stop a check in `tree` from reusing earlier test results."""
    has_go_module = (tree / "go.mod").exists() or any(tree.glob("*/go.mod"))
    return _GO_PREAMBLE if has_go_module else ""


def _iter_cargo_caches(project: Path) -> Iterator[Path]:
    """Yield the units of downloaded packages, and rustc's incremental cache.

    Cargo judges a local package by timestamps and by the inputs that its build script declares, and
    never removes a program whose source is gone. So local packages are always built again.
    """
    profiles = [
        path.parent for pattern in _CARGO_PROFILE_PATTERNS for path in project.glob(pattern)
    ]
    if not profiles:
        return
    package_names = _read_downloaded_package_names(project / "Cargo.lock")
    yield project / "target/CACHEDIR.TAG"
    for profile in profiles:
        yield profile / "incremental"
        units = (path.name.rpartition("-") for path in profile.glob(".fingerprint/*"))
        unit_hashes = {unit_hash for name, _, unit_hash in units if name in package_names}
        for directory_name in _CARGO_UNIT_DIRECTORIES:
            for path in profile.glob(f"{directory_name}/*"):
                if path.name.partition(".")[0].rpartition("-")[2] in unit_hashes:
                    yield path


def _read_downloaded_package_names(lock_file: Path) -> set[str]:
    try:
        packages = tomllib.loads(lock_file.read_text("utf-8"))["package"]
        local_names = {package["name"] for package in packages if "source" not in package}
        return {package["name"] for package in packages} - local_names
    except OSError, ValueError, LookupError, TypeError:
        return set()


def _iter_build_info_files(tree: Path, project: Path) -> Iterator[Path]:
    for pattern in _BUILD_INFO_PATTERNS:
        for file in project.glob(pattern):
            if filesystem.contains_file(tree, os.fsencode(file.relative_to(tree))):
                yield file


def _retain_build_info(file: Path) -> bool:
    """Prepare a `.tsbuildinfo` for reuse and return True, or else remove it."""
    try:
        build_info = json.loads(file.read_bytes())
        is_reusable = _has_emitted_nothing(build_info)
    except ValueError, LookupError, TypeError, AttributeError:  # As before TypeScript 5.6.
        is_reusable = False
    if not is_reusable:
        file.unlink()
        return False
    # This makes `tsc --build` compare every input's hash, and not only the root files' timestamps.
    filesystem.write_atomically(file, json.dumps(build_info | {"checkPending": True}).encode())
    return True


def _has_emitted_nothing(build_info: dict[str, Any]) -> bool:
    """The output is not kept, and tsc would not emit again a file that it has recorded as done."""
    id_ranges = (entry if isinstance(entry, list) else [entry] * 2 for entry in build_info["root"])
    source_ids = {
        file_id
        for first_id, last_id in id_ranges
        for file_id in range(first_id, last_id + 1)
        if not build_info["fileNames"][file_id - 1].endswith(_DECLARATION_SUFFIXES)
    }
    pending_entries = build_info["affectedFilesPendingEmit"]  # A list is a partial emit.
    return source_ids <= {entry for entry in pending_entries if isinstance(entry, int)}
