"""Converts the options of `relook panel` to the fields of a `PanelConfig`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from relook.adapters.git.repository import Repository
from relook.adapters.git.runner import find_repository_root
from relook.engine.errors import InvalidRequestError
from relook.engine.values import replace_fields
from relook.workflows.core.input_files import read_text_argument
from relook.workflows.core.roles import ProviderSelection
from relook.workflows.findings.model import Severity
from relook.workflows.modes.panel.config import SLOTS, PanelConfig
from relook.workflows.modes.panel.spec import PanelSpec, create_default_spec, load_spec


@dataclass(frozen=True)
class PanelOptions:
    """The fields are named after the command's options."""

    paths: tuple[Path, ...]
    problem: str | None
    job: Path | None
    ref: str | None
    changed: str | None
    no_coverage: bool
    adapter: Path | None
    slots: tuple[str, ...] | None
    slots_model: tuple[str, ...] | None
    fail_on: Severity | None
    baseline: str | None
    capacity: int | None
    reproductions: int | None

    @property
    def has_task(self) -> bool:
        return any((self.paths, self.problem, self.job, self.ref, self.changed, self.no_coverage))

    def build_task_fields(
        self, run_directories: Sequence[Path], working_directory: Path
    ) -> dict[str, Any]:
        """Return the config's `job` and `paths`. `run_directories` are where runs are stored."""
        paths = [path.resolve() for path in self.paths]
        spec = self._build_spec(paths, run_directories, working_directory)
        entries = {f"{path.relative_to(spec.root)}{'/' if path.is_dir() else ''}" for path in paths}
        return {
            "ref": self.ref,
            "job": replace_fields(spec, coverage=False) if self.no_coverage else spec,
            "paths": () if "./" in entries else tuple(sorted(entries)),
        }

    def get_limit_fields(self, worker_count: int | None) -> dict[str, Any]:
        """Return only the limits that were given, so that a stored run keeps its other limits."""
        limits = {
            "fail_on": self.fail_on,
            "capacity": self.capacity,
            "reproductions": self.reproductions,
            "workers": worker_count,
        }
        return {name: limit for name, limit in limits.items() if limit}

    def select_providers(self, providers: tuple[str, ...]) -> dict[str, ProviderSelection]:
        """Return each slot's selection. `providers` are from `--slots` or the config file."""
        if len(providers) not in (0, len(SLOTS)) or not all(providers):
            raise InvalidRequestError(
                "slots takes two providers, as in --slots claude,codex or claude,claude",
                code="invalid-slots",
            )
        if self.slots_model and len(self.slots_model) != len(SLOTS):
            raise InvalidRequestError(
                "--slots-model takes two models, as in opus,gpt-5; either may be empty",
                code="invalid-slots",
            )
        choices = zip(SLOTS, providers or ("", ""), self.slots_model or ("", ""), strict=True)
        return {
            slot: ProviderSelection(provider or None, model or None)
            for slot, provider, model in choices
        }

    def _build_spec(
        self, paths: Sequence[Path], run_directories: Sequence[Path], working_directory: Path
    ) -> PanelSpec:
        if not self.job:
            problem = self.problem
            if problem is not None:
                problem = read_text_argument(problem, "--problem", working_directory)
            # With a ref, a path need not be in the working copy.
            existing_paths = [next(filter(Path.exists, (path, *path.parents))) for path in paths]
            root = _find_project_root(existing_paths, run_directories, working_directory)
            return create_default_spec(root, problem)
        if paths or self.problem is not None:
            raise InvalidRequestError(
                "--job specifies the problem and the paths, so it cannot be combined with"
                " --problem or PATH",
                code="conflicting-options",
            )
        return load_spec(self.job)


def adjust_worker_count(config: PanelConfig, requested_count: int | None) -> PanelConfig:
    """Return `config` with enough workers to fill both slots, if both have a capacity.

    `requested_count` takes precedence. Raises `InvalidRequestError` for fewer than two workers.
    """
    slot_capacities = [slot.capacity for slot in config.slots.values()] or [None] * len(SLOTS)
    capacities = [config.capacity or capacity or 0 for capacity in slot_capacities]
    if all(capacities):
        config = replace_fields(config, workers=requested_count or sum(capacities))
    if config.workers < len(SLOTS):
        raise InvalidRequestError(
            f"a panel needs two concurrent workers, not {config.workers}; give --workers 2 or more",
            code="too-few-workers",
        )
    return config


def _find_project_root(
    paths: Sequence[Path], run_directories: Sequence[Path], working_directory: Path
) -> Path:
    """Return the root of the project that has `paths`: workers need its other files and tests."""
    if not paths:
        return find_repository_root(working_directory) or working_directory
    directories = {path if path.is_dir() else path.parent for path in paths}
    if len(set(map(find_repository_root, directories))) > 1:
        raise InvalidRequestError(
            "the paths are not all in one repository; run one panel for each repository",
            code="multiple-repositories",
        )
    common_path = Path(os.path.commonpath(paths))
    directory = common_path if common_path.is_dir() else common_path.parent
    if repository_root := find_repository_root(directory):
        return directory if Repository(repository_root).is_ignored(directory) else repository_root
    contains_runs = any(
        path.resolve().is_relative_to(working_directory) for path in run_directories
    )
    if directory.is_relative_to(working_directory) and not contains_runs:
        return working_directory
    return directory
