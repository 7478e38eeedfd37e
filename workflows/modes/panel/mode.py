"""The interface through which the application layer runs a panel."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, override

from relook.adapters.providers.base import Provider
from relook.engine.driver import DRAINED, Stop
from relook.engine.errors import InvalidRequestError
from relook.engine.status import Code
from relook.engine.values import dump_fields, replace_fields
from relook.workflows.core.agent_job import SCRATCH_GROUP
from relook.workflows.core.context import JobContext
from relook.workflows.core.mode import Mode
from relook.workflows.core.roles import ConfiguredProviders, ProviderSelection
from relook.workflows.core.text import format_one_line
from relook.workflows.modes.panel.config import (
    SLOTS,
    TASK_FIELDS,
    UNLIMITED_CAPACITY,
    PanelConfig,
    PanelRun,
)
from relook.workflows.modes.panel.graph import GRAPH, WRITE_UP
from relook.workflows.modes.panel.preview import describe_planned_work
from relook.workflows.modes.panel.report import PanelReportBuilder
from relook.workflows.modes.panel.results import PanelResults
from relook.workflows.modes.panel.slots import (
    ROLES,
    assign_slots,
    load_adapter,
    validate_slots_unchanged,
)
from relook.workflows.reporting.model import Report

PROGRESS_LOG_PATH = Path("dispatch", "progress.log")  # In the run directory.
PROGRESS_KEYS = ("at", "event", "state", "label", "attempt", "kind", "remedy", "status", "reason")


class PanelMode(Mode[PanelConfig, Report]):
    name = "panel"
    graph = GRAPH
    outcome_state = WRITE_UP
    has_fixable_findings = True
    has_resolvable_units = True
    config_type = PanelConfig
    identity_fields = tuple(TASK_FIELDS)
    roles = ROLES

    @override
    def get_identity_values(self, config: PanelConfig) -> object:
        # The checkout may move, so its path is not a part of the identity.
        without_root = replace_fields(config, job=replace_fields(config.job, root=""))
        return dump_fields(without_root, *self.identity_fields, exclude_defaults=True)

    @override
    def needs_current_tree(self, requested: PanelConfig) -> bool:
        return any(
            value is not None for value in (requested.fail_on, requested.changed, requested.ref)
        )

    @override
    def assign_roles(
        self,
        config: PanelConfig,
        selections: Mapping[str, ProviderSelection],
        configured: ConfiguredProviders,
    ) -> PanelConfig:
        return assign_slots(config, selections, configured)

    @override
    def create_providers(
        self, config: PanelConfig, configured: ConfiguredProviders
    ) -> dict[str, Provider]:
        if not config.adapter:
            return super().create_providers(config, configured)
        providers, descriptions = load_adapter(config.adapter)
        validate_slots_unchanged(config.slots, descriptions)
        return dict(providers)

    @override
    def find_fallback_error(self, config: PanelConfig, role_name: str) -> str | None:
        return "the adapter file defines the slots" if config.adapter else None

    @override
    def validate_resume(self, stored: PanelConfig, requested: PanelConfig) -> list[str]:
        if stored.adapter and not requested.adapter:
            raise InvalidRequestError(
                f"this run was started with --adapter {stored.adapter}; give it, or add --new",
                code="adapter-required",
            )
        validate_slots_unchanged(stored.slots, requested.slots)
        age = timedelta(seconds=int(time.time() - stored.started_at))
        if stored.target.head_tree == requested.target.head_tree:
            return [f"its snapshot is {age} old"]
        if stored.target.root != requested.target.root:
            raise InvalidRequestError(
                f"this run reviewed {stored.target.root}, whose files differ from those in"
                f" {requested.target.root}; name another --rundir, or continue it unchanged with"
                " `relook resume DIR`",
                code="project-mismatch",
            )
        return [
            f"its snapshot is {age} old; your files have changed since, and --new would read those"
        ]

    @override
    def get_group_limits(self, config: PanelConfig) -> Mapping[str, int]:
        serial_slots = (slot for slot in SLOTS if not config.can_reproduce_in_parallel(slot))
        return {SCRATCH_GROUP: config.scratch_tree_limit} | dict.fromkeys(serial_slots, 1)

    @override
    def get_provider_limits(self, config: PanelConfig) -> Mapping[str, int]:
        limits_by_account: Counter[str] = Counter()
        for slot in config.slots.values():
            limits_by_account[slot.account] += (
                config.capacity or slot.capacity or UNLIMITED_CAPACITY
            )
        return limits_by_account

    @override
    def get_exit_code(self, config: PanelConfig, stop: Stop) -> Code:
        return Code.PASSED if stop == DRAINED and not config.fail_on else stop.code

    @override
    def handle_event(self, run_path: Path, event: Mapping[str, Any]) -> None:
        line = " ".join(format_one_line(str(event[key])) for key in PROGRESS_KEYS if event.get(key))
        log_path = run_path / PROGRESS_LOG_PATH
        with suppress(OSError):  # The log is only for the user; the run does not depend on it.
            log_path.parent.mkdir(exist_ok=True)
            with log_path.open("a", encoding="utf-8") as log_file:
                log_file.write(f"{line}\n")

    @override
    def requires_checks(self, config: PanelConfig) -> bool:
        return bool(config.setup)  # The checks are only shown to the probe.

    @override
    def describe_work(self, context: JobContext[PanelConfig]) -> list[str]:
        return describe_planned_work(context)

    @override
    def list_verdicts(self, run: PanelRun) -> Iterable[tuple[str, bool]]:
        return [
            (candidate.slot, candidate.verdict.status.is_established)
            for candidate in PanelResults(run).candidates
            if candidate.verifier_slot and candidate.kind == "defect"
        ]

    @override
    def build_report(self, run: PanelRun, status: Mapping[str, Any]) -> Report:
        return PanelReportBuilder(run, status).build_report()


MODE = PanelMode()
