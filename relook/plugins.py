"""Everything that a plug-in imports from relook. Each name is imported on first use."""

lazy from relook.adapters.process.attempt_directory import AttemptDirectory
lazy from relook.adapters.providers.base import (
    Access,
    Installation,
    Preflight,
    Provider,
    ProviderOutput,
    ProviderRequest,
)
lazy from relook.adapters.providers.command import CommandProvider
lazy from relook.adapters.providers.settings import ProviderSettings
lazy from relook.engine.budgets import Budget
lazy from relook.engine.failures import Failure, Kind
lazy from relook.engine.graph import Charge, Edge, End, Graph, State
lazy from relook.engine.jobs import Effect, Question
lazy from relook.engine.ports import Command, ProcessExit
lazy from relook.engine.run import RunView
lazy from relook.engine.status import Code
lazy from relook.engine.usage import Usage
lazy from relook.engine.values import Record, Value
lazy from relook.workflows.core.approval import Approval, was_approved
lazy from relook.workflows.core.context import JobContext
lazy from relook.workflows.core.replies import Reply, ReplyModel, make_reply_error
lazy from relook.workflows.core.roles import Role
lazy from relook.workflows.core.run_config import RunConfig
lazy from relook.workflows.findings.model import Finding, Severity
lazy from relook.workflows.plugins.calls import AgentCall, use_cache
lazy from relook.workflows.plugins.diff_calls import DiffCall, find_incomplete_work
lazy from relook.workflows.plugins.findings import FindingsReply, list_open_findings, track_findings
lazy from relook.workflows.plugins.mode import PluginMode
lazy from relook.workflows.reporting.model import Section, make_bullets, make_table

__all__ = [
    "Access",
    "AgentCall",
    "Approval",
    "AttemptDirectory",
    "Budget",
    "Charge",
    "Code",
    "Command",
    "CommandProvider",
    "DiffCall",
    "Edge",
    "Effect",
    "End",
    "Failure",
    "Finding",
    "FindingsReply",
    "Graph",
    "Installation",
    "JobContext",
    "Kind",
    "PluginMode",
    "Preflight",
    "ProcessExit",
    "Provider",
    "ProviderOutput",
    "ProviderRequest",
    "ProviderSettings",
    "Question",
    "Record",
    "Reply",
    "ReplyModel",
    "Role",
    "RunConfig",
    "RunView",
    "Section",
    "Severity",
    "State",
    "Usage",
    "Value",
    "find_incomplete_work",
    "list_open_findings",
    "make_bullets",
    "make_reply_error",
    "make_table",
    "track_findings",
    "use_cache",
    "was_approved",
]
