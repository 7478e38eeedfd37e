"""Turns the options of a mode into a run: an existing one that matches them, or a new one."""

import secrets
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from relook.adapters.environments.inventory import describe_withheld_modules
from relook.adapters.git.runner import find_repository_root
from relook.adapters.git.target import Target
from relook.adapters.git.workspace import Workspace
from relook.adapters.plugins import trust
from relook.application import banner
from relook.application.check_commands import bind_checks_to_directory
from relook.application.client_context import ClientContext
from relook.application.dismissals import DismissalStore
from relook.application.driving import validate_cost_reporting
from relook.application.mode_registry import iterate_modes
from relook.application.options import RunOptions
from relook.application.relocation import relocate_run
from relook.application.review_cache import select_cache_directory
from relook.application.run_identity import (
    compute_identity,
)
from relook.application.run_index import RunIndex
from relook.application.run_matcher import RunMatcher
from relook.application.settings import RepositoryConfig, Settings, load_user_config
from relook.application.shared_dismissals import merge_claims
from relook.application.staging import validate_outside_repository
from relook.engine.budgets import compute_initial_limits, validate_limits
from relook.engine.errors import InvalidRequestError
from relook.engine.jobs import Question
from relook.engine.run_directory import RunDirectory
from relook.engine.status import read_status
from relook.engine.store import Header, create_store
from relook.engine.values import dump_fields, replace_fields
from relook.workflows.core.context import WORKSPACE_DIRECTORY_NAME, JobContext
from relook.workflows.core.input_files import parse_mapping
from relook.workflows.core.mode import Mode
from relook.workflows.core.roles import (
    ConfiguredProviders,
    ProviderSelection,
)
from relook.workflows.core.run_config import RunConfig
from relook.workflows.reporting.model import Report
lazy from relook.application.cluster.runs import open_cluster_session
lazy from relook.workflows.review.context_preview import describe_review_context


class RunPreview(NamedTuple):
    """What a run would do. `lines` name its target, providers, planned calls and limits."""

    mode: str
    lines: list[str]


class RunRequest[ConfigT: RunConfig, OptionsT: RunOptions]:
    """A request for a run, with its target pinned and its settings merged.

    Each mode has a subclass in `relook.application.modes`. Its constructor takes the client's
    context, the options and a staging path. It pins the target there, calls this constructor, and
    sets `config` with `build_config`.
    """

    options_type: ClassVar[type[RunOptions]]
    mode: Mode[ConfigT, Report]
    config: ConfigT  # It has no role assignments, since a resumed run keeps those that it has.
    # Whether a finished run is replaced when the current dismissals disagree with its report.
    repeats_after_dismissal: ClassVar[bool] = False

    def __init__(
        self, context: ClientContext, options: OptionsT, staging_path: Path, target: Target
    ) -> None:
        self.context = context
        self.options = options
        self.target = target
        self.repository = Path(target.root)
        if target.kind == "files":  # It includes nothing else below its root.
            trust.register_working_directory(self.repository)
        else:
            trust.register_reviewed_directory(self.repository)
        self.workspace = Workspace(staging_path)
        self.user_config = load_user_config(context.config_path)
        self.repository_config = RepositoryConfig(self.workspace, target)
        self.settings = self._merge_settings()
        self.selections = {name: self._select_provider(name) for name in self.mode.roles}
        self.limits = compute_initial_limits(self.mode.graph.budgets, self._merge_budgets())
        self.index = RunIndex(context.state_directory, self.repository)
        self.notes = [*target.notes, *self.repository_config.list_notes()]  # For the banner.

    @classmethod
    def prepare_answer(
        cls,
        context: ClientContext,
        run_directory: RunDirectory,
        question: Question[Any],
        answer: Any,
    ) -> object:
        """Return what to store for `answer`, which has the result type of `question`.

        A mode overrides this to reject an answer, or to act on it. The caller holds the run's lock.
        """
        return answer

    @classmethod
    def build_dismissal_answer(
        cls,
        context: ClientContext,
        run_directory: RunDirectory,
        finding_ids: Sequence[str],
        reason: str,
        *,
        share: bool,
    ) -> object:
        """Return the answer that dismisses findings in an unfinished run, if the mode has one."""
        raise InvalidRequestError(
            f"run {read_status(run_directory)['id']} is not finished, so its finding ids may"
            " change; resume it first",
            code="run-not-finished",
        )

    def build_config(self, **task_fields: object) -> ConfigT:
        """Return the mode's config, from the merged settings and the mode's own `task_fields`."""
        config_path = self.context.config_path
        local_claims = DismissalStore(self.context.state_directory, self.repository).read_claims()
        shared_claims = self.repository_config.parse_dismissals()
        common_fields = dump_fields(self.settings, "checks", "setup", "check_timeout", "exclude")
        common_fields |= {
            "target": self.target,
            "dismissed_claims": merge_claims([shared_claims, local_claims]),
            "rules": self.settings.rules,
            "symbol_index_path": str(self.context.state_directory.symbols_path),
            "unconfined": self.options.unconfined,
            "uses_cluster": self.options.cluster,
            "workers": self.options.workers or self.user_config.workers,
            "user_config_path": config_path and str(config_path.resolve()),
            "cache_directory": select_cache_directory(
                self.context.state_directory, self.options, self.repository
            ),
            "started_at": time.time(),
        }
        return self.mode.config_type.model_validate(common_fields | task_fields)

    def prepare_run(self) -> RunDirectory:
        """Find the run that matches this request or create one, and send its banner."""
        self.validate_run_location()
        with self.index.acquire_lock():
            if run_directory := self.find_existing_run():
                relocate_run(self.context, run_directory, self.repository)
                banner.announce_existing_run(self.context, run_directory, self.notes)
                return run_directory
            job_context = self.build_preview_context()
            lines = self._describe_run(job_context, include_errors=False)
            run_directory = self.create_run(job_context.config)
        banner.announce_new_run(self.context, run_directory, lines)
        return run_directory

    def preview_run(self) -> RunPreview:
        """Describe the run that this request would create. Nothing is launched."""
        self.validate_run_location()
        job_context = self.build_preview_context()
        lines = self._describe_run(job_context, include_errors=True)
        role_names = self.mode.list_reviewer_roles(job_context.config)
        lines += describe_review_context(job_context, role_names)
        return RunPreview(self.mode.name, [f"target: {self.target.label}", *lines])

    def validate_run_location(self) -> None:
        """Raise `InvalidRequestError` if the run's directory would be part of what it reviews."""
        # Outside a repository, a target of named files includes nothing else.
        if self.target.kind != "files" or find_repository_root(self.repository):
            runs_path = self.options.rundir or self.context.state_directory.path
            validate_outside_repository(runs_path.resolve(), self.repository)

    def build_preview_context(self) -> JobContext[ConfigT]:
        """Assign the roles, and return a job context for the run before it exists."""
        if not self.config.uses_cluster:
            return self._build_job_context(self.config, self.user_config.providers)
        with open_cluster_session(
            self.context.config_path, self.context.state_directory
        ) as cluster:
            default_count = max(self.config.workers, cluster.compute_worker_count())
            config = replace_fields(self.config, workers=self.options.workers or default_count)
            job_context = self._build_job_context(config, cluster.providers)
            requires_checks = self.mode.requires_checks(job_context.config)
            cluster.validate_run(job_context, requires_checks=requires_checks)
        return job_context

    def _build_job_context(
        self, config: ConfigT, configured: ConfiguredProviders
    ) -> JobContext[ConfigT]:
        config = self.mode.assign_roles(config, self.selections, configured)
        providers = self.mode.create_providers(config, configured)
        return JobContext(config, self.workspace.directory.parent, self.workspace, providers)

    def find_existing_run(self) -> RunDirectory | None:
        """Return the run of an equal request. A finished one counts, since it was paid for.

        The caller holds the index's lock.
        """
        matcher = RunMatcher(
            state_directory=self.context.state_directory,
            index=self.index,
            mode=self.mode,
            config=self.config,
            options=self.options,
            selections=self.selections,
            repeats_after_dismissal=self.repeats_after_dismissal,
        )
        run_directory = matcher.find_run()
        self.notes += matcher.notes
        return run_directory

    def create_run(self, config: ConfigT) -> RunDirectory:
        """Store a new run with `config`. The caller holds the index's lock."""
        run_id = secrets.token_hex(4)
        identity = compute_identity(self.mode, config)
        if self.options.rundir:
            run_directory = RunDirectory(self.options.rundir.resolve())
        else:
            run_directory = self.context.state_directory.get_run_directory(run_id)
        run_directory.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        run_directory.path.chmod(0o700)
        with run_directory.acquire_lock():
            workspace_path = run_directory.path / WORKSPACE_DIRECTORY_NAME
            shutil.rmtree(workspace_path, ignore_errors=True)  # From an interrupted start.
            self.workspace.create_standalone_copy(workspace_path)
            self.index.add_run(self.mode.name, identity, run_id, run_directory)
            labels = {
                "home": str(run_directory.path),  # In a copy, it differs from the actual path.
                "repository": self.target.root,
                "target": self.target.label,
                "identity": identity,
                "branch": None,
            }
            header = Header(run_id, self.mode.name, config.started_at, config, labels, self.limits)
            create_store(run_directory, header)  # This is last, since it makes the run exist.
        return run_directory

    def _describe_run(self, job_context: JobContext[ConfigT], *, include_errors: bool) -> list[str]:
        validate_cost_reporting(job_context, self.limits)
        preflight = self.mode.run_preflight(job_context)
        notes = [*self.notes, *preflight.notes, *(preflight.errors if include_errors else ())]
        if job_context.config.checks:
            notes += describe_withheld_modules(self.repository)
        return [
            *banner.describe_roles(job_context.config),
            *self.mode.describe_work(job_context),
            banner.describe_limits(self.limits),
            *banner.format_notes(notes),
        ]

    def _merge_settings(self) -> Settings:
        """Merge the user's config, the repository's and the options. The later one wins."""
        settings = self.user_config.merge_overrides(self.repository_config.parse_settings())
        overrides = parse_mapping(Settings, self.get_overrides(), "flags")
        settings = settings.merge_overrides(overrides)
        if not overrides.checks:
            return settings
        checks = bind_checks_to_directory(
            overrides.checks, self.context.working_directory, self.workspace, self.target
        )
        return replace_fields(settings, checks=checks)

    def get_overrides(self) -> Mapping[str, object]:
        """Return the options that were given and that have the name of a setting."""
        setting_names = Settings.model_fields.keys() - {"budgets"}
        return {
            name: value
            for name, value in self.options
            if name in setting_names and value is not None
        }

    def _select_provider(self, role_name: str) -> ProviderSelection:
        values: dict[str, Any] = dict(self.settings)
        return ProviderSelection(values.get(role_name), values.get(f"{role_name}_model"))

    def _merge_budgets(self) -> dict[str, float]:
        """Return the requested limits.

        A config file serves every mode, so it may name a budget that this mode lacks, or exceed
        this mode's hard cap. An option may do neither.
        """
        budgets, configured_limits = self.mode.graph.budgets, self.settings.budgets
        if foreign_names := [name for name in configured_limits if name not in budgets]:
            known_names = {name for mode in iterate_modes() for name in mode.graph.budgets}
            validate_limits(budgets, {name: 0 for name in foreign_names if name not in known_names})
        capped_limits = {
            name: min(limit, budgets[name].cap or limit)
            for name, limit in configured_limits.items()
            if name in budgets
        }
        return capped_limits | self.options.get_budgets()
