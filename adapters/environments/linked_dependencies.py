"""Find the directories outside the user's checkout that its dependencies link to.

Examples are `npm link`, `pip install -e ../library`, and a path dependency of Cargo or Go. Commands
get read access to them, so only the user's own files are consulted, and never a working tree.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from relook.adapters.filesystem import has_symlink_parent
from relook.adapters.git.runner import Git, find_repository_root

_SYMLINK_PATTERNS = ("*", "@*/*", ".bin/*", ".pnpm/*/node_modules/*", ".pnpm/*/node_modules/@*/*")
_WORKSPACE_PATH = re.compile(
    r"trees|(git|indexes|left-out|submodules"
    r"|trees/(checkout|checks|reader-.*|scratch-.*|snapshot(-.*)?))(/.*)?",
    re.IGNORECASE,
)
_SITE_PACKAGES_PATTERN = "lib/*/site-packages"
_ENVIRONMENT_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX")
_PATH_LINE = re.compile(r"^(/.*?)\s*$", re.MULTILINE)
_QUOTED_PATH = re.compile(r"""['"](/[^'"\n]+)['"]""")
_PATH_PATTERNS_BY_SITE_FILE = frozendict(
    {"*.pth": _PATH_LINE, "*.egg-link": _PATH_LINE, "_*editable*.py": _QUOTED_PATH}
)
_GO_PATH = re.compile(r"(?:=>|^\s*(?:use\b)?)\s*\"?(\.\./[^\s\"]+|/[^\s\"/][^\s\"]*)", re.MULTILINE)
_TOML_PATH = re.compile(r"""\bpath\s*=\s*["']([^"'\n]+)["']""")
_NPM_PATH = re.compile(r'"(?:file|link|portal):([^"\n]+)"')
# For each manifest: the pattern of its path dependencies, and the file that each must contain. A
# change under review can edit a manifest, so it must not be able to name an arbitrary directory.
_MANIFESTS = frozendict(
    {
        "Cargo.toml": (_TOML_PATH, "Cargo.toml"),
        "go.mod": (_GO_PATH, "go.mod"),
        "go.work": (_GO_PATH, "go.mod"),
        "package.json": (_NPM_PATH, "package.json"),
        "pyproject.toml": (_TOML_PATH, "pyproject.toml"),
    }
)


def find_linked_paths(
    root: Path, dependency_paths: Iterable[str], link_targets: Iterable[Path]
) -> list[Path]:
    """List what `root`'s manifests and `dependency_paths` link to outside it, transitively.

    The result includes `link_targets`. The active Python environment counts as a dependency.
    """
    installations = [root / path for path in dependency_paths]
    installations += map(Path, filter(None, map(os.environ.get, _ENVIRONMENT_VARIABLES)))
    pending_paths = [path for item in installations for path in _iter_installed_links(item)]
    pending_paths += [*link_targets, *_iter_path_dependencies(_list_manifests(root))]
    linked_paths: set[Path] = set()
    while pending_paths:
        path = Path(os.path.normpath(pending_paths.pop()))
        if path in linked_paths or not is_external_path(path, root):
            continue
        is_covered = not linked_paths.isdisjoint(path.parents)
        linked_paths.add(path)
        pending_paths += _iter_path_dependencies(path / name for name in _MANIFESTS)
        if os.path.exists(path / "package.json") and not is_covered:
            # Node resolves the package's own dependencies in each directory above it.
            pending_paths += (directory / "node_modules" for directory in (path, *path.parents))
        if os.path.exists(path / "Cargo.toml"):  # It may inherit settings from its workspace.
            pending_paths += (directory / "Cargo.toml" for directory in path.parents)
        if path.name == "node_modules":
            pending_paths += _iter_installed_links(path)
    return sorted(path for path in linked_paths if linked_paths.isdisjoint(path.parents))


def link_relative_paths(linked_paths: Iterable[Path], root: Path, tree: Path) -> list[Path]:
    """Create symlinks so that a path such as `../library` resolves from `tree`, and return them.

    Links are created at most two levels above `tree`, and never at a path that a workspace uses.
    """
    links, limit = [], tree.parents[1]
    for path in linked_paths:
        link = Path(os.path.normpath(tree / os.path.relpath(path, root)))
        if limit not in link.parents:
            continue
        relative_path = link.relative_to(limit)
        is_reserved = _WORKSPACE_PATH.fullmatch(str(relative_path))
        if is_reserved or has_symlink_parent(limit, bytes(relative_path)):
            continue
        with suppress(FileExistsError):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
        if link.is_symlink() and link.readlink() == path:
            links.append(link)
    return links


def is_external_path(path: Path, root: Path) -> bool:
    """Return whether `path` exists outside `root`, and contains neither `root` nor the home."""
    if not os.path.exists(path):
        return False
    real_path = path.resolve()
    is_too_wide = any(item.is_relative_to(real_path) for item in (root, Path.home().resolve()))
    return not is_too_wide and not real_path.is_relative_to(root)


def _list_manifests(root: Path) -> list[Path]:
    if not (root.is_dir() and find_repository_root(root)):
        return [root / name for name in _MANIFESTS]
    paths = map(os.fsdecode, Git.from_checkout(root).read_records("ls-files", "-z"))
    return [root / path for path in paths if path.rpartition("/")[2] in _MANIFESTS]


def _iter_path_dependencies(manifests: Iterable[Path]) -> Iterator[Path]:
    for manifest in manifests:
        pattern, required_name = _MANIFESTS[manifest.name]
        for name in pattern.findall(_read_text(manifest)):
            if os.path.isfile(manifest.parent / name / required_name):
                yield manifest.parent / name


def _iter_installed_links(directory: Path) -> Iterator[Path]:
    """Yield the targets of the links in a `node_modules` or a Python environment."""
    patterns = _SYMLINK_PATTERNS if directory.name == "node_modules" else ()
    for pattern in (*patterns, f"{_SITE_PACKAGES_PATTERN}/*"):
        for link in filter(os.path.islink, directory.glob(pattern)):
            if not (target := Path(os.path.realpath(link))).is_relative_to(directory.resolve()):
                yield target
    for file_pattern, path_pattern in _PATH_PATTERNS_BY_SITE_FILE.items():
        for file in directory.glob(f"{_SITE_PACKAGES_PATTERN}/{file_pattern}"):
            for path in map(Path, path_pattern.findall(_read_text(file))):
                yield path
                yield path.parent / f"{path.name}.py"  # An editable finder omits the suffix.


def _read_text(file: Path) -> str:
    is_readable = os.path.isfile(file) and os.access(file, os.R_OK)
    return os.fsdecode(file.read_bytes()) if is_readable else ""
