"""Finds the settings of the cluster that a command uses."""

from pathlib import Path
from typing import NamedTuple

from relook.adapters.cluster.settings import ClusterSettings
from relook.application.cluster import require_cluster_extra
from relook.application.settings import load_user_config
from relook.application.state_directory import StateDirectory
from relook.engine.errors import InvalidRequestError


class ClusterConfig(NamedTuple):
    settings: ClusterSettings
    path: Path | None  # The file that has them. None is the platform's default.


def get_development_directory(state_directory: StateDirectory) -> Path:
    return state_directory.path / "cluster" / "development"


def get_development_config_path(state_directory: StateDirectory) -> Path:
    return get_development_directory(state_directory) / "config.toml"


def find_cluster_config(
    config_path: Path | None, state_directory: StateDirectory
) -> ClusterConfig | None:
    """Return the user's `[cluster]` table, or else that of the development cluster."""
    if settings := load_user_config(config_path).cluster:
        return ClusterConfig(settings, config_path and config_path.resolve())
    path = get_development_config_path(state_directory)
    if path.exists() and (settings := load_user_config(path).cluster):
        return ClusterConfig(settings, path)
    return None


def load_cluster_config(config_path: Path | None, state_directory: StateDirectory) -> ClusterConfig:
    """Raise `InvalidRequestError` if no cluster is configured, or the extra is not installed."""
    require_cluster_extra()
    if config := find_cluster_config(config_path, state_directory):
        return config
    raise make_missing_config_error()


def make_missing_config_error() -> InvalidRequestError:
    return InvalidRequestError(
        "no cluster is configured; add a [cluster] table with `address` and `store` to your"
        " config, or start one on this machine with `relook cluster dev`",
        code="cluster-not-configured",
    )
