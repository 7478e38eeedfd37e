"""The home directory of sandboxed commands: a writable cache for one run, without credentials.

It links to the user's toolchains and downloaded packages, so that tools find them where they look.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from relook.adapters.filesystem import acquire_file_lock, remove_path, write_atomically
from relook.adapters.sandbox.toolchains import HOME_TOOLCHAIN_PATHS
from relook.adapters.sandbox.variables import may_contain_credential

# They name registries and mirrors. Each is copied without the lines that could hold a credential.
_CONFIG_FILES = """
    .npmrc .yarnrc .yarnrc.yml .config/pip/pip.conf .pip/pip.conf .config/uv/uv.toml .config/go/env
    .config/pnpm/rc .config/pnpm/config.yaml .cargo/config.toml .cargo/config
""".split()
# Tests often commit in a temporary repository. The user's own file may have credentials.
_GIT_CONFIG = "[user]\nname = relook sandbox\nemail = sandbox@relook.invalid\n"
_CARGO_DIRECTORY = ".cargo"
# Cargo adds to these, so each has real directories, down to a depth, above links to the packages.
_CARGO_PACKAGE_DEPTHS = frozendict({"registry": 3, "git": 2})


class SandboxHome:
    """`path` is the private home. `variables` are the user's, which may move Cargo's directory."""

    def __init__(self, path: Path, user_home: Path, variables: Mapping[str, str]) -> None:
        self.path = path
        self._user_home = user_home
        self._cargo_home = Path(variables.get("CARGO_HOME") or user_home / _CARGO_DIRECTORY)
        go_path = variables.get("GOPATH", "").partition(os.pathsep)[0] or user_home / "go"
        self.go_modules = Path(variables.get("GOMODCACHE") or Path(go_path, "pkg/mod"))
        self.go_downloads = self.go_modules / "cache/download"

    def list_package_paths(self) -> list[Path]:
        """Return the user's package caches, which commands may read."""
        return [self.go_downloads, *(self._cargo_home / name for name in _CARGO_PACKAGE_DEPTHS)]

    def prepare_directory(self, granted_paths: Iterable[Path]) -> None:
        """Create it, with a link to each of `granted_paths` that is in the user's home.

        Commands can write to it, so it is built only from nothing, and never amended.
        """
        names = {
            str(path.relative_to(self._user_home))
            for path in granted_paths
            if self._user_home in path.parents
        }
        names = {name for name in names.union(HOME_TOOLCHAIN_PATHS) if self._has_user_path(name)}
        marker = self.path.with_name(f"{self.path.name}.json")
        description = json.dumps([str(self._user_home), sorted(names)]).encode()
        with acquire_file_lock(marker.with_suffix(".lock")):
            if self.path.is_dir() and marker.exists() and marker.read_bytes() == description:
                return
            marker.unlink(missing_ok=True)
            remove_path(self.path)
            self.path.mkdir(parents=True)
            for name in sorted(names):
                self._create_link(name, self._user_home / name)
            for name, depth in _CARGO_PACKAGE_DEPTHS.items():
                for source in _iter_at_depth(self._cargo_home / name, depth):
                    relative_path = source.relative_to(self._cargo_home)
                    self._create_link(f"{_CARGO_DIRECTORY}/{relative_path}", source)
            for name in _CONFIG_FILES:
                self._copy_config_file(name)
            if git_config := self._reserve_path(".gitconfig"):
                git_config.write_text(_GIT_CONFIG, "utf-8")
            write_atomically(marker, description)

    def _has_user_path(self, name: str) -> bool:
        return os.path.exists(self._user_home / name)

    def _create_link(self, name: str, target: Path) -> None:
        if link := self._reserve_path(name):
            link.symlink_to(target)

    def _copy_config_file(self, name: str) -> None:
        source = self._user_home / name
        if name.startswith(_CARGO_DIRECTORY):
            source = self._cargo_home / source.name
        if os.path.isfile(source) and (copy := self._reserve_path(name)):
            lines = source.read_text("utf-8", "replace").splitlines(keepends=True)
            safe_lines = (line for line in lines if not may_contain_credential(line, line))
            copy.write_text("".join(safe_lines), "utf-8")

    def _reserve_path(self, name: str) -> Path | None:
        """Return a free path for `name`, or None if it is, or is behind, one of the links."""
        path = self.path / name
        if any(os.path.islink(self.path / part) for part in (Path(name), *Path(name).parents)):
            return None
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _iter_at_depth(directory: Path, depth: int) -> Iterator[Path]:
    return directory.glob("/".join("*" * depth))
