"""Starts a run of review-panel, and re-evaluates a finished one against new thresholds."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, override

from pydantic import StrictBool, StrictFloat

from relook.adapters.git.runner import find_repository_root
from relook.adapters.git.tree_target import (
    find_base_tree,
    list_changed_paths,
    pin_committed_tree,
    pin_tree,
)
from relook.application.client_context import ClientContext
from relook.application.finalization import update_outcome
from relook.application.options import AbsolutePath, CacheOptions, PositiveCount, TextOrPath
from relook.application.panel_baselines import load_baseline_fields
from relook.application.relocation import relocate_if_moved
from relook.application.run_request import RunPreview, RunRequest
from relook.application.stored_run import open_run, open_run_for_writing
from relook.engine.errors import InvalidRequestError
from relook.engine.run_directory import RunDirectory
from relook.engine.status import Code, Status, read_status
from relook.engine.values import replace_fields
from relook.workflows.findings.model import Severity
from relook.workflows.modes.panel.config import (
    ADJUSTABLE_FIELDS,
    TASK_FIELDS,
    THRESHOLD_FIELDS,
    PanelConfig,
)
from relook.workflows.modes.panel.flags import PanelOptions, adjust_worker_count
from relook.workflows.modes.panel.mode import MODE
from relook.workflows.modes.panel.probe import count_prepared_trees
from relook.workflows.modes.panel.slots import load_adapter
from relook.workflows.modes.panel.spec import PanelSpec


class PanelRunOptions(CacheOptions):
    paths: tuple[AbsolutePath, ...] = ()
    problem: TextOrPath | None = None
    job: AbsolutePath | None = None
    adapter: AbsolutePath | None = None
    slots: tuple[str, ...] | None = None
    slots_model: tuple[str, ...] | None = None
    ref: str | None = None
    changed: str | None = None
    no_coverage: StrictBool = False
    fail_on: Severity | None = None
    baseline: TextOrPath | None = None
    capacity: PositiveCount | None = None
    reproductions: PositiveCount | None = None
    max_hours: StrictFloat | None = None
    save_plan: StrictBool = False  # Makes a preview store the run in `rundir`, to start it later.

    @override
    def get_budgets(self) -> dict[str, float]:
        return self.budgets if self.max_hours is None else self.budgets | {"hours": self.max_hours}

    def to_panel_options(self) -> PanelOptions:
        return PanelOptions(
            paths=self.paths,
            problem=self.problem,
            job=self.job,
            ref=self.ref,
            changed=self.changed,
            no_coverage=self.no_coverage,
            adapter=self.adapter,
            slots=self.slots,
            slots_model=self.slots_model,
            fail_on=self.fail_on,
            baseline=self.baseline,
            capacity=self.capacity,
            reproductions=self.reproductions,
        )


class PanelRequest(RunRequest[PanelConfig, PanelRunOptions]):
    mode = MODE
    options_type = PanelRunOptions

    def __init__(
        self, context: ClientContext, options: PanelRunOptions, staging_path: Path
    ) -> None:
        _validate_options(options)
        panel_options = options.to_panel_options()
        task_fields = _load_task_fields(context, options.rundir, panel_options)
        spec: PanelSpec = task_fields["job"]
        if (ref := task_fields["ref"]) is None:
            named_paths = (*(spec.files or ()), *(spec.support or ()))
            target = pin_tree(staging_path, Path(spec.root), also=named_paths)
        else:
            target = pin_committed_tree(staging_path, Path(spec.root), ref)
        super().__init__(context, options, staging_path, target)
        if ref is not None:
            task_fields["paths"] = self._mark_directories(task_fields["paths"])

        task_fields |= panel_options.get_limit_fields(options.workers)
        task_fields |= {"sandbox": self.user_config.sandbox, "clusters_refuted_claims": False}
        if options.changed is not None:
            comparison = (self.workspace, target, options.changed, ref or "HEAD")
            task_fields["changed"] = list_changed_paths(*comparison)
            task_fields["base_tree"] = find_base_tree(*comparison)
        if options.baseline is not None:
            task_fields |= load_baseline_fields(context, options.baseline, target, task_fields)
        if adapter_path := options.adapter or task_fields.get("adapter"):
            if options.slots or options.slots_model:
                raise InvalidRequestError(
                    "an --adapter defines both slots, so it cannot be combined with --slots",
                    code="conflicting-options",
                )
            task_fields["adapter"] = str(Path(adapter_path).resolve())
            _, task_fields["slots"] = load_adapter(task_fields["adapter"])
        else:
            self.selections = panel_options.select_providers(self.settings.slots)
        self.config = adjust_worker_count(self.build_config(**task_fields), options.workers)

    @override
    def prepare_run(self) -> RunDirectory:
        """Also give an existing run this request's limits, or if it is finished its thresholds."""
        run_directory = super().prepare_run()
        with run_directory.acquire_lock():
            if read_status(run_directory)["status"] == Status.FINISHED:
                thresholds = {name: getattr(self.config, name) for name in THRESHOLD_FIELDS}
                _update_thresholds(self.context, run_directory, **thresholds)
            else:
                self._update_limits(run_directory)
        return run_directory

    @override
    def preview_run(self) -> RunPreview:
        if self.options.fail_on:
            raise InvalidRequestError(
                "a preview finds nothing, so it would always pass --fail-on; add --go",
                code="fail-on-in-preview",
            )
        if not self.options.save_plan:
            return super().preview_run()
        self.validate_run_location()
        with self.index.acquire_lock():
            existing_run = self.find_existing_run()
            preview = super().preview_run()
            if not existing_run:
                self._save_plan()
        return preview

    def _mark_directories(self, entries: Sequence[str]) -> tuple[str, ...]:
        """End exactly those `entries` in a slash that are not files in the pinned commit."""
        file_paths = {file.path for file in self.workspace.list_files(self.target.head)}
        paths = (entry.removesuffix("/") for entry in entries)
        return tuple(path if path in file_paths else f"{path}/" for path in paths)

    def _save_plan(self) -> None:
        run_directory = self.create_run(self.build_preview_context().config)
        with run_directory.acquire_lock(), open_run_for_writing(run_directory) as (_, run):
            now = time.time()
            run.store.begin_session(now)
            run.store.end_session(now, Status.STOPPED, Code.PASSED, "previewed")
            run.store.commit_transaction()
        self.context.send_note(f"Planned in {run_directory.path}. Add --go to run it.")

    def _update_limits(self, run_directory: RunDirectory) -> None:
        changes = {
            name: getattr(self.config, name) for name in ADJUSTABLE_FIELDS | THRESHOLD_FIELDS
        }
        if not self.config.adapter:
            del changes["adapter"], changes["slots"]
        with open_run_for_writing(run_directory) as (_, run):
            tree_count = count_prepared_trees(run)
            if 0 < tree_count < replace_fields(run.plan, **changes).scratch_tree_limit:
                self.context.send_note(
                    f"--reproductions stays {tree_count}: further copies would have no `setup`."
                )
                changes["reproductions"] = tree_count
            run.store.set_plan(replace_fields(run.plan, **changes))
            run.store.commit_transaction()


REQUEST_TYPE = PanelRequest


def _validate_options(options: PanelRunOptions) -> None:
    for path in options.paths:
        if options.ref is None and not path.exists():
            raise InvalidRequestError(f"the path {path} does not exist", code="file-not-found")
    if options.save_plan and not options.rundir:
        raise InvalidRequestError("save_plan needs a rundir to save in", code="missing-option")
    if options.rundir and (repository := find_repository_root(options.rundir.resolve())):
        raise InvalidRequestError(
            f"--rundir is inside the repository {repository}; name a directory outside it",
            code="rundir-in-repository",
        )


def _load_task_fields(
    context: ClientContext, rundir: Path | None, panel_options: PanelOptions
) -> dict[str, Any]:
    """Return the config fields of the task. A request that names only `rundir` uses its task."""
    if rundir and not panel_options.has_task:
        run_directory = RunDirectory(rundir.resolve())
        if run_directory.store.exists() and read_status(run_directory)["mode"] == MODE.name:
            return _read_stored_task_fields(context, run_directory)
    state_path = context.state_directory.path
    run_paths = (rundir or state_path, state_path)
    return panel_options.build_task_fields(run_paths, context.working_directory)


def _read_stored_task_fields(context: ClientContext, run_directory: RunDirectory) -> dict[str, Any]:
    relocate_if_moved(context, run_directory)
    with open_run(run_directory) as (_, run):
        config: PanelConfig = run.plan
    fields = {name: getattr(config, name) for name in TASK_FIELDS | ADJUSTABLE_FIELDS}
    return fields | {"job": replace_fields(config.job, root=config.target.root)}


def _update_thresholds(
    context: ClientContext, run_directory: RunDirectory, **changes: object
) -> None:
    """Change config fields of a finished panel, and its outcome. The caller holds its lock."""
    with open_run_for_writing(run_directory) as (mode, run):
        config = replace_fields(run.plan, **changes)
        if config != run.plan:
            run.plan = config
            update_outcome(context, run_directory, mode, run)
