"""Unattended multi-agent code reviews.

    client = relook.Client(repository=".")
    run = client.start_run("fix", reviewer="codex", fixer="claude")
    status = run.wait_for_result()

`__all__` is the public API. Each name is imported on first use, so `import relook` is cheap.
"""

lazy from relook.adapters.cache.store import CacheInfo
lazy from relook.application.client import Client
lazy from relook.application.config_generator import ConfigProposal
lazy from relook.application.detached_driver import DetachedDriver
lazy from relook.application.dismissals import Dismissal
lazy from relook.application.foreground_driver import DriverControl, ForegroundDriver
lazy from relook.application.messages import Message, MessageKind
lazy from relook.application.modes.gate import AmendmentResult
lazy from relook.application.plugin_checks import PluginCheck
lazy from relook.application.progress_snapshot import ProgressSnapshot
lazy from relook.application.provider_checks import ProviderCheck
lazy from relook.application.pull_requests.posting import PostingResult
lazy from relook.application.questions import PendingQuestion
lazy from relook.application.run_handle import RunHandle, WaitTimeoutError
lazy from relook.application.run_logs import AttemptLog
lazy from relook.application.run_request import RunPreview
lazy from relook.application.run_status import (
    BudgetStatus,
    RateLimitStatus,
    RunStatus,
    Spend,
    WorkerStatus,
)
lazy from relook.application.run_summary import ModelStatistics, RunSummary, Statistics
lazy from relook.application.skills import SkillInstallation
lazy from relook.engine.errors import InfrastructureError, InvalidRequestError, RelookError
lazy from relook.engine.status import Code, Status
lazy from relook.workflows.findings.model import Severity
lazy from relook.workflows.findings.status import FindingStatus
lazy from relook.workflows.reporting.model import Report, ReportedFinding

__all__ = [
    "AmendmentResult",
    "AttemptLog",
    "BudgetStatus",
    "CacheInfo",
    "Client",
    "Code",
    "ConfigProposal",
    "DetachedDriver",
    "Dismissal",
    "DriverControl",
    "FindingStatus",
    "ForegroundDriver",
    "InfrastructureError",
    "InvalidRequestError",
    "Message",
    "MessageKind",
    "ModelStatistics",
    "PendingQuestion",
    "PluginCheck",
    "PostingResult",
    "ProgressSnapshot",
    "ProviderCheck",
    "RateLimitStatus",
    "RelookError",
    "Report",
    "ReportedFinding",
    "RunHandle",
    "RunPreview",
    "RunStatus",
    "RunSummary",
    "Severity",
    "SkillInstallation",
    "Spend",
    "Statistics",
    "Status",
    "WaitTimeoutError",
    "WorkerStatus",
]
