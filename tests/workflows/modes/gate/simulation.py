"""Simulates a gate run, with a function in place of every job."""

import tempfile
from pathlib import Path

from relook.adapters.executors.messages import Edits
from relook.adapters.git.target import Target
from relook.engine.failures import Failure, Kind
from relook.engine.graph import End
from relook.testing.simulator import open_test_run, simulate_run
from relook.workflows.core.check_result import CheckResult
from relook.workflows.core.run_config import RoleAssignment
from relook.workflows.editing.commits import CommitResult
from relook.workflows.editing.editor import EditResult
from relook.workflows.findings.location import QuoteLocation
from relook.workflows.findings.model import Severity
from relook.workflows.modes.gate.config import GateConfig
from relook.workflows.modes.gate.graph import GRAPH
from relook.workflows.modes.gate.mode import MODE
from relook.workflows.modes.gate.repair_jobs import RepairValidation
from relook.workflows.modes.gate.review_jobs import GateFinding, GateReviewResult
from relook.workflows.review.partitions import Partition, Size
from relook.workflows.review.scope import Scope

FILES = ("a.py", "b.py", "c.py")
TARGET_IDS = {name: name for name in ("base", "head", "base_tree", "head_tree", "root", "label")}
CONFIG = GateConfig(
    target=Target(kind="commits", config_commit=None, skipped={}, notes=(), **TARGET_IDS),
    role_assignments={
        "reviewer": RoleAssignment(provider="alpha"),
        "fixer": RoleAssignment(provider="beta"),
    },
    checks=("check",),
    unit="sums",
    cadence="phase",
    candidate_ref="HEAD",
    author="ann",
)
CRASH = Failure(Kind.CRASH, "it exited with 1")
COMMIT_FIELDS = {"commit": "repair", "tree": "repaired", "files": FILES, "weakened_checks": {}}
CONSTANT_RESULTS = {
    "gate.save-grant": True,
    "gate.fix": EditResult(summary="Done", edits=Edits(tree="repaired", excluded_paths={})),
    "commit": CommitResult(**COMMIT_FIELDS),
    "gate.validate-repair": RepairValidation(**COMMIT_FIELDS, violations=()),
    "publish": "branch",
}


def make_finding(file, severity=Severity.MAJOR, fixable=True, introduced=True):
    finding = GateFinding(
        file=file,
        line_start=1,
        line_end=1,
        severity=severity,
        fixable=fixable,
        introduced=introduced,
        write_set=[file],
        **dict.fromkeys(["quote", "consequence", "failure"], f"{severity}{fixable}"),
    )
    return finding, QuoteLocation(quote_check="exact", context_lines=("", ""), is_unique=True)


def simulate_gate(findings, handlers=frozendict(), config=CONFIG, select_job=min):
    """Return the terminal state, the job types in the order in which they ran, and the report.

    `handlers` overrides results by job type, without the prefix `gate.`. A report is built before
    every job, since every state must have one.
    """
    job_types = []

    def get_result(job):
        build_report(run)
        job_type = job.type_name.removeprefix("gate.")
        job_types.append(job_type)
        return handlers[job_type](job) if job_type in handlers else get_success(job, findings)

    with (
        tempfile.TemporaryDirectory() as directory,
        open_test_run(Path(directory), GRAPH, config) as run,
    ):
        assert build_report(run).details["verdict"] is None
        return simulate_run(run, get_result, select_job), job_types, build_report(run)


def get_success(job, findings):
    match job.type_name:
        case "check":
            return CheckResult(
                command=job.commands[0], commit=job.commit, status="passed", exit_code=0, output=""
            )
        case "gate.schedule-reviews":
            partitions = [Partition(files=(file,), size=Size(1, 1)) for file in FILES]
            return Scope(files=FILES, skipped={}, partitions=partitions)
        case "gate.review":
            own_findings = [pair for pair in findings if pair[0].file in job.partition.files]
            return GateReviewResult(findings=own_findings, unreviewed_files={})
    return CONSTANT_RESULTS[job.type_name]


def build_report(run):
    outcome = run.state.name if isinstance(run.state, End) else None
    return MODE.build_report(run, {"outcome": outcome, "reason": run.reason})
