"""Where providers keep the transcripts of their conversations, and how one is removed.

A store is plain data, so that `gc` finds a transcript without the config that the run had.
"""

import os
from abc import abstractmethod
from pathlib import Path
from typing import Annotated, ClassVar, Literal, override
from uuid import UUID

from pydantic import Field

from relook.adapters.filesystem import remove_path
from relook.adapters.process.probes import run_probe
from relook.engine.values import Value


class _Store(Value):
    directory: Path

    @abstractmethod
    def list_paths(self, conversation_id: str) -> list[Path]:
        """List the files and directories that belong to this conversation and to no other."""

    def remove_transcript(self, conversation_id: str) -> None:
        """Remove the conversation, if it exists. May raise `OSError` or `sqlite3.Error`."""
        for path in self.list_paths(conversation_id):
            remove_path(path)


class PrivateStore(_Store):
    """A directory in the run directory that holds one conversation, in any format."""

    layout: Literal["private"] = "private"

    @override
    def list_paths(self, conversation_id: str) -> list[Path]:
        return sorted(self.directory.glob("*"))


class _SharedStore(_Store):
    """A CLI's own directory, which also holds the user's conversations."""

    patterns: ClassVar[tuple[str, ...]]  # Globs below `directory`, with `{id}` for the UUID.

    @override
    def list_paths(self, conversation_id: str) -> list[Path]:
        try:
            uuid = UUID(conversation_id)  # A CLI may have reported the id, so it may be a glob.
        except ValueError:
            return []
        patterns = (pattern.format(id=str(uuid)) for pattern in self.patterns)
        return sorted(path for pattern in patterns for path in self.directory.glob(pattern))


class ClaudeStore(_SharedStore):
    layout: Literal["claude"] = "claude"
    patterns = ("projects/*/{id}.jsonl", "projects/*/{id}", "session-env/{id}", "file-history/{id}")


class CodexStore(_SharedStore):
    layout: Literal["codex"] = "codex"
    patterns = ("sessions/*/*/*/rollout-*-{id}.jsonl*",)

    @override
    def remove_transcript(self, conversation_id: str) -> None:
        if self.list_paths(conversation_id):  # Only the CLI knows which databases have a copy.
            argv = ["codex", "delete", "-c", "analytics.enabled=false", "--force", conversation_id]
            run_probe(argv, {**os.environ, "CODEX_HOME": str(self.directory)})
        super().remove_transcript(conversation_id)


type TranscriptStore = Annotated[
    PrivateStore | ClaudeStore | CodexStore,
    Field(discriminator="layout"),
]
