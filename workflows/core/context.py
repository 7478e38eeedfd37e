"""What a job can read besides its own fields: the run's config, commits and providers."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, Final, NamedTuple

from relook.adapters.filesystem import write_atomically
from relook.adapters.git import transcoding
from relook.adapters.git.workspace import Workspace
from relook.adapters.providers.base import Provider
from relook.workflows.core.paths import compile_path_matcher
from relook.workflows.core.run_config import RunConfig
from relook.workflows.core.text import split_source_lines, truncate_text

WORKSPACE_DIRECTORY_NAME = "work"  # In the run directory.
GUIDANCE_FILES = ("AGENTS.md", "CLAUDE.md")
MAX_GUIDANCE_BYTES = 32 << 10


class FallbackProvider(NamedTuple):
    provider: Provider
    min_wait_seconds: float  # The shortest rate limit during which it is used.


class JobContext[ConfigT: RunConfig]:
    """Passed to every job. It is safe to share between threads.

    `workspace` is the run's private repository, and `providers` has each role's provider. Only
    effects, which run on the driver's machine, may use `run_path`.
    """

    def __init__(
        self,
        config: ConfigT,
        run_path: Path,
        workspace: Workspace,
        providers: Mapping[str, Provider],
    ) -> None:
        self.config: Final = config
        self.run_path = run_path
        self.workspace = workspace
        self.providers = providers
        self.fallbacks: Mapping[str, FallbackProvider] = frozendict()  # Set before any job runs.
        self.is_excluded = compile_path_matcher(config.exclude)
        # Many jobs of one state request the same git objects, which never change.
        self.get_patches = lru_cache(4)(workspace.get_patches)
        self.read_lines = lru_cache(64)(self._read_lines)
        self.get_reader_commit = lru_cache(4)(self._create_reader_commit)
        self.read_guidance = lru_cache(1)(self._read_guidance)

    def write_shared_value(self, name: str, content: bytes) -> None:
        """Durably keep `content` for later jobs that are not follow-ups of the one that has it."""
        write_atomically(self.run_path / name, content)

    def read_shared_value(self, name: str) -> bytes | None:
        path = self.run_path / name
        return path.read_bytes() if path.exists() else None

    def _read_lines(self, commit: str, path: str) -> list[str] | None:
        content = self.workspace.read_file(commit, path)
        return None if content is None else split_source_lines(content)

    def _create_reader_commit(self, commit: str) -> str:
        """Return `commit` with the files under review in UTF-8, which workers' tools can read."""
        target, workspace = self.config.target, self.workspace
        files = workspace.list_files(commit)
        if target.kind == "tree":
            files = transcoding.list_binary_files(workspace.git, commit, files)
        else:
            changes = workspace.list_changes(target.base, commit) if commit != target.base else []
            paths = {change.path for change in changes if not change.skip_reason}
            files = [file for file in files if file.path in paths]
        return transcoding.create_utf8_commit(workspace.git, commit, files)

    def _read_guidance(self) -> str | None:
        """Read the repository's notes for agents from the base, which the change cannot edit."""
        target = self.config.target
        commit = target.head if target.kind == "tree" else target.base
        for name in GUIDANCE_FILES:
            if lines := self.read_lines(commit, name):
                return truncate_text("\n".join(lines), MAX_GUIDANCE_BYTES)
        return None


AnyContext = JobContext[Any]
