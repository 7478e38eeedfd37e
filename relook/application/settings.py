"""Loads the user's config file and the repository's. The repository's settings take precedence."""

import os
from pathlib import Path
from typing import Annotated

import platformdirs
from pydantic import Field

from relook.adapters.cluster.settings import ClusterSettings
from relook.adapters.forges.settings import ForgeSettings
from relook.adapters.git.target import Target
from relook.adapters.git.workspace import Workspace
from relook.adapters.providers.settings import Name, ProviderSettings, Seconds
from relook.adapters.sandbox.settings import SandboxSettings
from relook.application.shared_dismissals import SHARED_DISMISSALS_PATH, parse_shared_dismissals
from relook.engine.errors import InvalidRequestError
from relook.engine.values import Text, Value, replace_fields
from relook.workflows.core.input_files import (
    Patterns,
    decode_text,
    parse_json,
    parse_toml,
    read_text,
    validate_file_size,
)
from relook.workflows.core.run_config import DismissedClaims, Rules

REPOSITORY_CONFIG_NAME = "relook.toml"
REVIEW_CONFIG_NAME = "review.config.json"
ROLE_NAMES = ("reviewer", "verifier", "fixer", "builder", "author")


class Settings(Value):
    """Everything that a repository may set. It cannot define a provider or lift confinement."""

    reviewer: Name | None = None
    reviewer_model: str | None = None
    reviewers: tuple[Name, ...] = ()  # For `review`, in place of `reviewer`.
    verifier: Name | None = None
    verifier_model: str | None = None
    fixer: Name | None = None
    fixer_model: str | None = None
    builder: Name | None = None
    builder_model: str | None = None
    author: Name | None = None
    author_model: str | None = None
    slots: tuple[str, ...] = ()
    checks: tuple[Text, ...] = ()
    check_timeout: Seconds = 1800
    setup: Text | None = None
    exclude: Patterns = ()
    rules: Rules = ()
    budgets: dict[str, float] = {}

    def merge_overrides(self, overrides: Settings) -> Settings:
        """Return a copy with the fields that are set in `overrides`.

        Budgets merge by name, and rules accumulate.
        """
        changes = overrides.model_dump(exclude_unset=True)
        for role_name in ROLE_NAMES:
            provider = getattr(self, role_name)
            if provider and changes.get(role_name, provider) != provider:
                changes.setdefault(f"{role_name}_model", None)  # It was the other provider's.
        changes["budgets"] = self.budgets | overrides.budgets
        changes["rules"] = self.rules + overrides.rules
        return replace_fields(self, **changes)


class UserConfig(Settings):
    workers: int = Field(default=4, ge=1)
    notify: Text | None = None
    providers: dict[str, ProviderSettings] = {}
    sandbox: SandboxSettings = SandboxSettings()
    forges: dict[str, ForgeSettings] = {}  # By host.
    cluster: ClusterSettings | None = None


class IntentSource(Value):
    command: Text


class ReviewConfig(Value):
    """The `review.config.json` of other review tools. `dod` lists the commands that must pass."""

    dod: Annotated[tuple[Text, ...], Field(min_length=1)] | None = None
    intent: IntentSource | None = None
    gate: dict[str, object] | None = None


def load_user_config(path: Path | None) -> UserConfig:
    """Parse the file at `path`, or else the platform's default file if that exists."""
    if path is None:
        path = platformdirs.user_config_path("relook") / "config.toml"
        if not os.path.lexists(path):
            return UserConfig()
    return parse_toml(UserConfig, read_text(path), str(path))


class RepositoryConfig:
    """The config files as committed at the base, so that a change cannot set how it is judged."""

    def __init__(self, workspace: Workspace, target: Target) -> None:
        self._root = Path(target.root)
        self._texts: dict[str, str | None] = {
            REPOSITORY_CONFIG_NAME: None,
            REVIEW_CONFIG_NAME: None,
            SHARED_DISMISSALS_PATH: None,
        }
        prefixes = tuple(f"{name}/" for name in self._texts)
        entries = workspace.list_files(target.config_commit) if target.config_commit else ()
        for entry in entries:
            if not f"{entry.path}/".startswith(prefixes):
                continue
            name = next(name for name in self._texts if entry.path.startswith(name))
            if (entry.path, entry.kind) != (name, "file"):  # Ignoring it would skip its checks.
                raise InvalidRequestError(
                    f"{name} is committed as a symlink or a directory; commit a regular file",
                    code="not-a-file",
                )
            validate_file_size(entry.size, name)
            self._texts[name] = decode_text(b"".join(workspace.read_blobs([entry.blob])), name)

    def parse_review_config(self) -> ReviewConfig:
        if (text := self._texts[REVIEW_CONFIG_NAME]) is None:
            return ReviewConfig()
        return parse_json(ReviewConfig, text, REVIEW_CONFIG_NAME)

    def parse_dismissals(self) -> DismissedClaims:
        return parse_shared_dismissals(self._texts[SHARED_DISMISSALS_PATH] or "")

    def parse_settings(self) -> Settings:
        """Return the settings of `relook.toml`. Its checks default to the review config's `dod`."""
        text = self._texts[REPOSITORY_CONFIG_NAME] or ""
        settings = parse_toml(Settings, text, REPOSITORY_CONFIG_NAME)
        dod = self.parse_review_config().dod
        return replace_fields(settings, checks=dod) if dod and not settings.checks else settings

    def list_notes(self) -> list[str]:
        """Return a banner note for each file whose working copy differs from the one in force."""
        notes = []
        for name, committed_text in self._texts.items():
            if _is_modified(self._root / name, committed_text):
                effect = "the base has none" if committed_text is None else "the base's is in force"
                notes.append(
                    f"{name} in your working copy differs from the one committed: {effect}"
                )
        return notes


def _is_modified(path: Path, committed_text: str | None) -> bool:
    try:
        return (read_text(path) if os.path.lexists(path) else None) != committed_text
    except InvalidRequestError:  # The working copy is not in force, so its errors stop nothing.
        return True
