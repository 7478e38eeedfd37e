"""A config directory for a CLI that has no option to turn off the user's hooks and servers."""

import json
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from relook.adapters.filesystem import remove_path, write_atomically
from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.providers.base import ProviderRequest
from relook.adapters.providers.untrusted_json import UntrustedJson

SETTINGS_FILE_NAME = "settings.json"


def get_cli_home(attempt_directory: AttemptDirectory) -> Path:
    """Return the attempt's path to the directory of `create_cli_home`."""
    return attempt_directory.path / "cli-home"


def create_cli_home(request: ProviderRequest) -> Path:
    """Create the directory for a CLI's config and transcript, which a conversation keeps."""
    path = get_cli_home(request.directory)
    if request.conversation:
        request.conversation.store.directory.mkdir(parents=True, exist_ok=True)
        remove_path(path)
        path.symlink_to(request.conversation.store.directory)
    path.mkdir(exist_ok=True)
    return path.resolve()


def prepare_config_directory(
    path: Path,
    user_directory: Path,
    *,
    login_files: Collection[str],
    omitted_keys: Collection[str],
    overrides: Mapping[str, Any],
) -> None:
    """Fill `path` with the settings of `user_directory`, without `omitted_keys`, plus `overrides`.

    `login_files` are linked, so that the run stores no credential.
    """
    link_user_files(path, user_directory, login_files)
    user_settings = UntrustedJson.read_with_comments(user_directory / SETTINGS_FILE_NAME)
    kept_keys = (key for key in user_settings.keys if key not in omitted_keys)
    settings = {key: user_settings[key].value for key in kept_keys} | dict(overrides)
    write_atomically(path / SETTINGS_FILE_NAME, json.dumps(settings).encode(), durably=False)


def link_user_files(path: Path, user_directory: Path, names: Iterable[str]) -> None:
    """Create the directory `path`, with a link to each of `names` that `user_directory` has."""
    path.mkdir(parents=True, exist_ok=True)
    for name in names:
        if (user_directory / name).exists():
            with suppress(FileExistsError):
                (path / name).symlink_to((user_directory / name).absolute())
