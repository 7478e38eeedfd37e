"""`Client`, the entry point of the Python API."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from relook.adapters.plugins.trust import register_working_directory
from relook.application.client_context import ClientContext
from relook.application.messages import MessageListener
from relook.application.mode_registry import load_mode
from relook.application.run_handle import RunHandle
from relook.application.run_index import find_run, list_repository_runs
from relook.application.run_summary import Statistics, compute_statistics, select_runs
from relook.application.state_directory import StateDirectory
from relook.engine.errors import InvalidRequestError
from relook.engine.run_directory import RunDirectory
lazy from relook.adapters.cache.store import CacheInfo
lazy from relook.application import config_generator, hooks, provider_checks, skills, staging
lazy from relook.application.cluster.api import ClusterClient
lazy from relook.application.detached_driver import DetachedDriver, is_interrupted
lazy from relook.application.dismissals import Dismissal, DismissalStore
lazy from relook.application.foreground_driver import ForegroundDriver
lazy from relook.application.garbage_collection import remove_workspaces
lazy from relook.application.modes import gate, load_request_type
lazy from relook.application.options import DriverOptions, parse_options
lazy from relook.application.plugin_checks import PluginCheck, check_plugins
lazy from relook.application.pull_requests import posting
lazy from relook.application.review_cache import open_cache_store
lazy from relook.application.run_request import RunPreview, RunRequest

type PathArgument = str | os.PathLike[str]


class Client:
    """Starts and finds the runs of one repository.

    `repository` is the directory in which the equivalent `relook` command would run; relative paths
    in later calls resolve against it. `config` is the user's config file, and defaults to the
    platform's. `state_directory` contains the runs, and defaults to `RELOOK_HOME` or else the
    platform's state directory. These three resolve against the current directory, once.

    A client prints nothing: `on_message` receives its banners, notes and warnings, in the calling
    thread. Any thread may use a client, and a process may have several.

    A rejected request raises `InvalidRequestError`. A failure of the machine or of a tool raises
    `InfrastructureError` or `OSError`.
    """

    def __init__(
        self,
        repository: PathArgument = ".",
        config: PathArgument | None = None,
        state_directory: PathArgument | None = None,
        *,
        on_message: MessageListener | None = None,
    ) -> None:
        if not Path(repository).is_dir():
            raise InvalidRequestError(
                f"the repository {os.fspath(repository)!r} is not a directory",
                code="not-a-directory",
            )
        self._context = ClientContext(
            working_directory=Path(repository).resolve(),
            state_directory=StateDirectory(state_directory),
            config_path=None if config is None else Path(config).absolute(),
            on_message=on_message,
        )
        register_working_directory(self._context.working_directory)

    @property
    def cluster(self) -> ClusterClient:
        """The operations of a cluster: its status, and running a host."""
        return ClusterClient(self._context)

    def find_repository(self) -> Path:
        """Return the root of the checkout that contains `repository`, or else that directory."""
        return self._context.find_repository()

    # Runs

    def start_run(
        self, mode: str, *, foreground: ForegroundDriver | None = None, **options: object
    ) -> RunHandle:
        """Start a run of `mode`, or continue the run that an equal request started.

        `mode` names a built-in mode or an installed plug-in. `options` are the arguments and
        flags of its command, with underscores; `relook.application.modes` declares them. Those of
        repeatable flags take a list (`checks`, `findings`, `standards`) or a mapping (`budgets`).

        The driver is a detached process that outlives the caller. This returns as soon as it has
        taken the run; call `RunHandle.wait_for_result` next. With `foreground`, the calling thread
        is the driver, and this returns when the run stops.
        """
        with self._open_request(mode, options) as request:
            run = RunHandle(request.context, request.prepare_run())
        run._start_driver(request.options, foreground)
        return run

    def preview_run(self, mode: str, **options: object) -> RunPreview:
        """Describe the run that `start_run` would create with these arguments. Launches nothing."""
        with self._open_request(mode, options) as request:
            return request.preview_run()

    def get_run(self, reference: PathArgument | None = None) -> RunHandle:
        """Return the run with that id, unique id prefix or directory, or else the latest one."""
        return RunHandle(self._context, find_run(self._context, _to_text(reference)))

    def list_runs(
        self, *, all_repositories: bool = False, mode: str | None = None, status: str | None = None
    ) -> list[RunHandle]:
        """Return this repository's runs, newest first, or those of all, ordered by id.

        `mode` and `status` select runs; `status` also matches an outcome, such as `failed`. With
        either, an unreadable run causes a warning.
        """
        run_directories = self._list_run_directories(all_repositories)
        if mode is not None or status is not None:
            run_directories = select_runs(self._context, run_directories, mode, status)
        return [RunHandle(self._context, run_directory) for run_directory in run_directories]

    def resume_interrupted_runs(self, *, workers: int | None = None) -> list[RunHandle]:
        """Start a detached driver for each run that a crash or a reboot stopped, and return them.

        This covers every repository, but no run that the user stopped. It does not wait for the
        drivers to start. An unreadable run causes a warning.
        """
        context = self._context
        options = parse_options(DriverOptions, {"workers": workers}, context.working_directory)
        runs = []
        for run_directory in context.state_directory.list_run_directories():
            try:
                if is_interrupted(run_directory):
                    run = RunHandle(context, run_directory)
                    run.detached_driver = DetachedDriver(context, run_directory, options)
                    runs.append(run)
            except InvalidRequestError as error:
                context.send_warning(error)
        return runs

    def amend_unit(
        self, reference: PathArgument | None = None, *, reason: str
    ) -> gate.AmendmentResult:
        """Grant a gated unit one more review. `reference` names the run that had its last one."""
        return gate.amend_unit(self._context, _to_text(reference), reason)

    def get_statistics(self, *, all_repositories: bool = False) -> Statistics:
        """Return the calls, costs and confirmed findings of past runs, by provider and model."""
        return compute_statistics(self._list_run_directories(all_repositories))

    def collect_garbage(
        self, reference: PathArgument | None = None, *, dry_run: bool = False
    ) -> dict[Path, list[Path]]:
        """Remove the workspace of one finished run, or of those of every repository.

        Reports, logs and unapplied changes stay. Returns the removed paths by run directory; with
        `dry_run`, they are not removed.
        """
        if reference:
            run_directory = find_run(self._context, _to_text(reference))
            return remove_workspaces(self._context, [run_directory], dry_run=dry_run)
        if not dry_run:
            staging.remove_abandoned_staging_directories(self._context.state_directory)
        run_directories = self._list_run_directories(all_repositories=True)
        return remove_workspaces(self._context, run_directories, dry_run=dry_run)

    # Dismissals

    def list_dismissals(self) -> dict[str, Dismissal]:
        """Return the findings that stay dismissed in this repository, by fingerprint."""
        return self._open_dismissal_store().list_with_shared()

    def undo_dismissal(self, fingerprint: str) -> None:
        """Let later runs raise the finding with `fingerprint` again."""
        self._open_dismissal_store().remove_dismissal(fingerprint)

    # Pull requests

    def post_report_file(self, path: PathArgument, *, pr: int | str) -> posting.PostingResult:
        """Post the JSON report at `path`, as `RunHandle.post_comments` does for a stored run.

        The file is untrusted: it can only add text to the pull request `pr`, or close comments.
        """
        return posting.post_report_file(self._context, self._context.working_directory / path, pr)

    # Setup

    def get_cache_info(self) -> CacheInfo:
        """Return the directory and the size of the review cache."""
        return open_cache_store(self._context.state_directory).get_info()

    def clear_cache(self) -> CacheInfo:
        """Delete every entry of the review cache, and return what it held."""
        store = open_cache_store(self._context.state_directory)
        info = store.get_info()
        store.clear_entries()
        return info

    def list_providers(self) -> list[str]:
        """Return the names of the built-in and the configured providers."""
        return provider_checks.list_providers(self._context.config_path)

    def check_providers(self) -> list[provider_checks.ProviderCheck]:
        """Test the installation and login of every provider, without spending a token."""
        return provider_checks.check_providers(self._context.config_path)

    def check_plugins(self) -> list[PluginCheck]:
        """Load every installed plug-in that may be loaded, and return why any is disabled."""
        return check_plugins()

    def propose_config(self) -> config_generator.ConfigProposal:
        """Return a `relook.toml` for this repository's tests and linters. Writes nothing."""
        return config_generator.propose_config(self._context.working_directory)

    def install_skills(
        self, agents: Sequence[str] | None = None, *, project: bool = False, force: bool = False
    ) -> list[skills.SkillInstallation]:
        """Install a skill for each mode, for `agents` or else for every supported agent.

        They go in the user's home directory, or with `project` in this repository. `force` replaces
        other skills of the same names, and keeps backups of them.
        """
        repository = self._context.find_repository() if project else None
        unique_agents = dict.fromkeys(skills.LOCATIONS_BY_AGENT if agents is None else agents)
        return [skills.install_skills(agent, repository, force=force) for agent in unique_agents]

    def install_hook(self, name: str, arguments: Sequence[str] = ()) -> Path:
        """Make the git hook `pre-push` or `pre-commit` run a review, and return its script's path.

        `arguments` are command-line options of `relook hook install`.
        """
        return hooks.install_hook(self._context, name, arguments)

    def uninstall_hook(self, name: str) -> bool:
        """Remove relook from the git hook `name`, and return whether it was installed."""
        return hooks.uninstall_hook(self._context, name)

    def list_pushed_changes(self, hook_input: str) -> list[dict[str, object]]:
        """Return the `review` options for each branch in the stdin of a `pre-push` hook."""
        return hooks.list_pushed_changes(self._context, hook_input)

    def list_staged_changes(self) -> list[dict[str, object]]:
        """Return the `review` options for a `pre-commit` hook. During a merge, there are none."""
        return hooks.list_staged_changes(self._context)

    def render_diagram(self, mode: str) -> str:
        """Return the states, edges and budgets of `mode` as a Mermaid diagram."""
        return load_mode(mode).graph.mermaid()

    @contextmanager
    def _open_request(
        self, mode: str, values: Mapping[str, object]
    ) -> Iterator[RunRequest[Any, Any]]:
        """Yield the request for `mode`. Its pinned target exists until the block ends."""
        request_type = load_request_type(mode)
        options = parse_options(request_type.options_type, values, self._context.working_directory)
        context = replace(self._context, config_path=options.config or self._context.config_path)
        with staging.create_staging_directory(context) as staging_path:
            yield request_type(context, options, staging_path)

    def _list_run_directories(self, all_repositories: bool) -> list[RunDirectory]:
        if all_repositories:
            return self._context.state_directory.list_run_directories()
        return list_repository_runs(self._context)

    def _open_dismissal_store(self) -> DismissalStore:
        return DismissalStore(self._context.state_directory, self._context.find_repository())


def _to_text(reference: PathArgument | None) -> str | None:
    return None if reference is None else os.fspath(reference)
