"""Connects a stored run to its providers and executor, and drives it in the calling thread."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from relook.adapters.executors.local import LocalExecutor
from relook.adapters.executors.project_trees import ProjectTrees
from relook.adapters.forges.tokens import list_tokens
from relook.adapters.git.workspace import Workspace
from relook.adapters.process.launcher import LocalLauncher, raise_if_reinstalled
from relook.adapters.sandbox.backends import select_backend
from relook.application.client_context import ClientContext
from relook.application.finalization import finalize_session
from relook.application.foreground_driver import DriverControl
from relook.application.notifications import send_notification
from relook.application.options import DriverOptions
from relook.application.review_cache import prepare_cache_directories
from relook.application.run_status import TERMINAL_STATUSES
from relook.application.settings import UserConfig, load_user_config
from relook.application.state_directory import StateDirectory
from relook.application.stored_run import AnyMode, open_run_for_writing
from relook.engine.driver import DRAINED, Driver, DriverConfig, Stop
from relook.engine.driver_session import open_driver_session, set_limits
from relook.engine.errors import InvalidRequestError
from relook.engine.log import EventType, Listener
from relook.engine.run import Run
from relook.engine.run_directory import RunDirectory
from relook.engine.status import Code, Status, read_status
from relook.workflows.core.context import WORKSPACE_DIRECTORY_NAME, JobContext
from relook.workflows.core.fallbacks import select_fallbacks
from relook.workflows.core.roles import ConfiguredProviders
from relook.workflows.reporting.model import Report
lazy from relook.application.cluster.runs import open_cluster_session

SHUTDOWN_REASON = "drained by SIGTERM"


def drive_run(
    context: ClientContext,
    run_directory: RunDirectory,
    options: DriverOptions,
    control: DriverControl,
    listener: Listener | None = None,
) -> Report | None:
    """Drive the run until it stops, and return the report if one was written.

    The caller holds the run's lock.
    """
    if read_status(run_directory)["status"] in TERMINAL_STATUSES:
        return None
    with (
        _detect_reinstallation(),
        open_run_for_writing(run_directory) as (mode, run),
        ExitStack() as stack,
    ):
        stored_config_path = run.plan.user_config_path and Path(run.plan.user_config_path)
        config_path = context.config_path or stored_config_path
        user_config, cluster = load_user_config(config_path), None
        if run.plan.uses_cluster:
            cluster = stack.enter_context(
                open_cluster_session(config_path, context.state_directory)
            )
        configured = cluster.providers if cluster else user_config.providers
        job_context = _create_job_context(run_directory, mode, run, configured)
        _validate_attempt_count(run_directory, run)
        mode.prepare_resume(run, job_context)
        set_limits(run, options.get_budgets())
        validate_cost_reporting(job_context, run.store.budgets.limits)
        needs_cost = run.store.budgets.limits["usd"] is not None
        selection = select_fallbacks(mode, job_context, configured, needs_cost=needs_cost)
        job_context.fallbacks = selection.fallbacks
        for note in selection.notes:
            context.send_note(note)
        listeners = [listener] if listener else []
        listeners.append(partial(mode.handle_event, run_directory.path))
        with open_driver_session(run_directory, run, *listeners) as log:
            executor = (
                cluster.create_executor(run, job_context)
                if cluster
                else _create_executor(job_context, user_config, context.state_directory)
            )
            driver_config = DriverConfig(
                context=job_context,
                executor=executor,
                log=log,
                drain_file=run_directory.drain_file,
                worker_count=options.workers or run.plan.workers,
                group_limits=mode.get_group_limits(run.plan),
                provider_limits=mode.get_provider_limits(run.plan),
            )
            stop = _run_driver(mode, Driver(run, driver_config), job_context, control)
            if cluster:
                cluster.charge_late_usage(run, run_directory.path)
            report = finalize_session(run_directory, mode, run, stop)
            log.write_event(EventType.SESSION_ENDED, status=stop.status, reason=stop.reason)
            if user_config.notify:
                send_notification(context, user_config.notify, read_status(run_directory), log)
    return report


def validate_cost_reporting(context: JobContext[Any], limits: Mapping[str, float | None]) -> None:
    """Raise `InvalidRequestError` if `limits` has a usd budget that a provider would not count."""
    for provider in context.providers.values():
        if limits["usd"] is not None and not provider.reports_cost:
            raise InvalidRequestError(
                f"{provider.name} reports no cost, so a usd budget cannot be enforced; give"
                f" [providers.{provider.name}] a `price` in your config, or limit tokens instead",
                code="provider-without-price",
            )


def _validate_attempt_count(run_directory: RunDirectory, run: Run[Any]) -> None:
    if LocalLauncher(run_directory.path).count_attempts() > run.store.count_attempts():
        raise run_directory.make_corruption_error(
            "it is older than the run's attempts: was run.db-wal lost?"
        )


def _create_job_context(
    run_directory: RunDirectory, mode: AnyMode, run: Run[Any], configured: ConfiguredProviders
) -> JobContext[Any]:
    providers = mode.create_providers(run.plan, configured)
    for role_name, assignment in run.plan.role_assignments.items():
        if role_name in providers and providers[role_name].model != assignment.model:
            raise InvalidRequestError(
                f"this run's {role_name} is {assignment}, but the config now gives it the model"
                f" {providers[role_name].model}; restore the model, or start another run with"
                " --new",
                code="provider-changed",
            )
    workspace = Workspace(run_directory.path / WORKSPACE_DIRECTORY_NAME)
    return JobContext(run.plan, run_directory.path, workspace, providers)


def _create_executor(
    context: JobContext[Any], user_config: UserConfig, state_directory: StateDirectory
) -> LocalExecutor:
    config = context.config
    sandbox = None if config.unconfined else user_config.sandbox
    if sandbox and (config.checks or config.setup):
        select_backend(sandbox.backend)  # If none starts, stop before any call is paid for.
    trees = ProjectTrees(
        context.run_path,
        context.workspace,
        config.target,
        sandbox,
        has_setup=bool(config.setup),
        checks=config.checks,
        cache_paths=prepare_cache_directories(state_directory, config.cache_directory),
    )
    fallbacks = {name: fallback.provider for name, fallback in context.fallbacks.items()}
    return LocalExecutor(
        trees,
        context.providers,
        user_config.sandbox.pass_env,
        fallbacks,
        list_tokens(user_config.forges),
    )


def _run_driver(
    mode: AnyMode, driver: Driver, context: JobContext[Any], control: DriverControl
) -> Stop:
    control.attach_driver(driver)
    try:
        if errors := mode.run_preflight(context).errors:
            return Stop(Status.STOPPED, Code.STOPPED, "; ".join(errors))
        context.workspace.remove_stale_locks()
        stop = driver.drive_run()
    finally:
        control.attach_driver(None)
    reason = SHUTDOWN_REASON if stop == DRAINED and control.is_shutdown else stop.reason
    return Stop(stop.status, mode.get_exit_code(context.config, stop), reason)


@contextmanager
def _detect_reinstallation() -> Iterator[None]:
    """Report a reinstallation in place of any other error.

    Templates and some modules are loaded late, so a reinstallation can cause any error.
    """
    try:
        yield
    except Exception:
        raise_if_reinstalled()
        raise
