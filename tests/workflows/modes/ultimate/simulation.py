"""Runs the graph without processes or git. Each reply still passes through its job's validation."""

import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from relook.adapters.executors.messages import AgentResponse, Edits
from relook.adapters.git.target import Target
from relook.adapters.git.workspace import Change
from relook.engine.failures import Failure, Kind
from relook.engine.jobs import Attempt
from relook.engine.ports import ExitReason, ProcessExit
from relook.testing.simulator import open_test_run, simulate_run
from relook.workflows.core.approval import Approval, ApprovalDecision
from relook.workflows.core.check_result import CheckResult
from relook.workflows.core.run_config import RoleAssignment
from relook.workflows.core.templates import render_prompt
from relook.workflows.editing.checks import Check
from relook.workflows.editing.commits import CommitResult, CreateCommit
from relook.workflows.editing.editor import EditJob
from relook.workflows.editing.publishing import DetectDrift, PublishBranch
from relook.workflows.modes.ultimate.config import UltimateConfig
from relook.workflows.modes.ultimate.mode import MODE
from relook.workflows.reporting.model import Report
from tests.workflows.modes.ultimate import replies

REQUEST = "Add a greeting"
TARGET = Target(
    **dict.fromkeys(["base", "head", "base_tree", "head_tree", "config_commit"], "0"),
    kind="commits",
    root="/repo",
    label="main",
    skipped={},
    notes=(),
)
ROLE_ASSIGNMENTS = frozendict(
    author=RoleAssignment(provider="alpha"), reviewer=RoleAssignment(provider="beta")
)
SOURCE_PATHS = ("greet.py", "caller.py")
SOURCE_LINES = ["def greet():", "    return 'hello'"]  # Of each of those files, in every commit.
DEFECT = {
    "file": "greet.py",
    "line_start": 2,
    "line_end": 2,
    "quote": SOURCE_LINES[1],
    "severity": "major",
    "consequence": "It is rude",
    "failure": "Any call",
}
COMMON_TASK_KEYS = frozendict(guidance=None, criteria=(), complaint=None)
DEFAULT_HANDLERS = frozendict(
    frame=replies.make_frame_reply,
    plan=replies.make_plan_reply,
    audit=replies.make_audit_reply,
    adjudicate=replies.make_adjudicate_reply,
    pride=replies.make_pride_reply,
    implement=replies.make_implement_reply,
    review=replies.make_review_reply,
    tweak=replies.make_tweak_reply,
)


class FakeWorkspace:
    """A tree's id is the number of edits in it, and its commit's id is "c" and that number."""

    git = None

    def list_files(self, commit):
        return []

    def read_blobs(self, blobs):
        return iter(())

    def get_tree_id(self, commit):
        return commit.removeprefix("c")

    def list_changes(self, old, new):
        return [Change(path="greet.py", status="added")]

    def find_files_with_words(self, commit, words):
        return []

    def read_files(self, commit, paths):
        content = "\n".join(SOURCE_LINES).encode()
        return [content if path in SOURCE_PATHS else None for path in paths]


class FakeContext:
    """The parts of `JobContext` that this mode's jobs use."""

    def __init__(self, config):
        self.config = config
        self.workspace = FakeWorkspace()
        shared_values = {}
        self.read_shared_value = shared_values.get
        self.write_shared_value = shared_values.__setitem__
        provider = SimpleNamespace(is_agent=True, get_skip_reason=lambda path: None)
        self.providers = dict.fromkeys(ROLE_ASSIGNMENTS, provider)

    def read_guidance(self):
        return None

    def is_excluded(self, path):
        return False

    def get_patches(self, old, new):
        return {"greet.py": "@@ -0,0 +1,2 @@\n" + "".join(f"+{line}\n" for line in SOURCE_LINES)}

    def read_lines(self, commit, path):
        return SOURCE_LINES if path in SOURCE_PATHS else None


class FakeExecutor:
    """Computes the result of each job from `handlers`.

    Three more keys in a handler's reply simulate what the worker did:

    - `edit_count`: the edits that it adds to the tree. An editor's default is 1.
    - `fails_checks`: whether the checks fail on the edited tree.
    - `event_stream`: the `commands` and `file_reads` of its response.
    """

    def __init__(self, config, handlers, is_approved):
        self.context = FakeContext(config)
        self.handlers = handlers
        self.is_approved = is_approved
        self.call_counts = Counter()
        self.failing_commits = set()
        self.reply_errors = []
        self.last_tasks = {}  # By handler name.

    def execute_job(self, job):
        match job:
            case Check():
                return self._run_check(job)
            case CreateCommit():
                return self._create_commit(job)
            case PublishBranch():
                return job.branch
            case DetectDrift():
                return False
            case Approval():
                reason = "" if self.is_approved else "Too risky"
                return ApprovalDecision(approved=self.is_approved, reason=reason)
        try:
            return self._call_agent(job)
        except Failure as failure:
            if failure.kind == Kind.BAD_REPLY:
                self.reply_errors.append(failure.detail)
            return failure

    def _run_check(self, job):
        status, exit_code = ("failed", 1) if job.commit in self.failing_commits else ("passed", 0)
        return CheckResult(
            command=job.commands[0],
            commit=job.commit,
            status=status,
            exit_code=exit_code,
            output="",
        )

    def _create_commit(self, job):
        if job.tree == self.context.workspace.get_tree_id(job.parent):
            return None
        return CommitResult(
            commit=f"c{job.tree}", tree=job.tree, files=["greet.py"], weakened_checks={}
        )

    def _call_agent(self, job):
        name = job.task_type if job.label == job.task_type else f"self_{job.task_type}"
        handler = self.handlers.get(name, DEFAULT_HANDLERS[job.task_type])
        if isinstance(handler, list):
            handler = handler[min(self.call_counts[name], len(handler) - 1)]
        self.call_counts[name] += 1
        if isinstance(handler, Kind):
            raise Failure(handler, "simulated failure")
        task = self.last_tasks[name] = job.build_task(self.context)
        assert REQUEST in render_prompt(job.template, task | COMMON_TASK_KEYS)
        response = self._build_response(job, handler(task))
        attempt = Attempt("1", 0, is_last=True, previous_error=None)
        return job.handle_response(self.context, attempt, response)

    def _build_response(self, job, reply):
        edit_count = reply.pop("edit_count", 1 if isinstance(job, EditJob) else 0)
        tree = str(int(self.context.workspace.get_tree_id(job.commit)) + edit_count)
        if reply.pop("fails_checks", False) and edit_count:
            self.failing_commits.add(f"c{tree}")
        return AgentResponse(
            **reply.pop("event_stream", {}),
            process_exit=ProcessExit(ExitReason.EXITED, 0),
            reply=reply,
            edits=Edits(tree=tree, excluded_paths={}),
        )


@dataclass
class SimulationResult:
    visited_states: list[str]
    reason: str  # Why the run entered its last state.
    report: Report
    executor: FakeExecutor

    @property
    def verdict(self):
        return self.visited_states[-1]

    @property
    def details(self):
        """The mode's own keys of the JSON report."""
        return self.report.details


def simulate_ultimate(
    budgets=None,
    checks=(replies.CHECK,),
    reviewer_error=None,
    is_approved=True,
    observe_run=lambda run: None,
    **handlers,
):
    """Run the graph to its end. `observe_run` is called at the start and before each job.

    `handlers` are named by task type, with the prefix `self_` for a self-audit. Each is a function
    from a task to a reply, a failure `Kind`, or a list of those for successive calls, whose last
    item repeats.
    """
    config = UltimateConfig(
        target=TARGET,
        role_assignments=ROLE_ASSIGNMENTS,
        request=REQUEST,
        checks=checks,
        reviewer_error=reviewer_error,
    )
    executor = FakeExecutor(config, handlers, is_approved)
    with (
        tempfile.TemporaryDirectory() as directory,
        open_test_run(Path(directory), MODE.graph, config, budgets) as run,
    ):

        def execute_job(job):
            observe_run(run)
            return executor.execute_job(job)

        observe_run(run)
        end_state = simulate_run(run, execute_job)
        report = MODE.build_report(run, {"outcome": end_state.name})
        return SimulationResult(run.list_visited_states(), run.reason, report, executor)
