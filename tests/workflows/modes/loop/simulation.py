"""Runs the real `loop` graph on scripted job results, with no processes."""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

from relook.adapters.executors.messages import Edits
from relook.adapters.git.target import Target
from relook.engine.failures import Failure, Kind
from relook.testing.simulator import open_test_run, simulate_run
from relook.workflows.core.approval import ApprovalDecision
from relook.workflows.core.check_result import CheckResult
from relook.workflows.core.run_config import RoleAssignment
from relook.workflows.editing.commits import CommitResult
from relook.workflows.findings.location import QuoteLocation
from relook.workflows.findings.model import Finding
from relook.workflows.modes.loop.build_context import Approach
from relook.workflows.modes.loop.building import BuildResult
from relook.workflows.modes.loop.config import LoopConfig
from relook.workflows.modes.loop.evals import Eval, EvalSuite
from relook.workflows.modes.loop.grader_repair import RepairResult
from relook.workflows.modes.loop.intake import Assessment
from relook.workflows.modes.loop.learned_rules import Rule
from relook.workflows.modes.loop.mode import MODE
from relook.workflows.modes.loop.suite_edits import SuiteEditResult
from relook.workflows.review.partitions import Partition, Size
from relook.workflows.review.reviewer import ReviewResult
from relook.workflows.review.scope import Scope
from tests.workflows.modes.loop.common import get_stage_statuses

TARGET = Target(
    **dict.fromkeys(["root", "label", "base", "head", "base_tree", "head_tree"], "0"),
    kind="commits",
    config_commit=None,
    skipped={},
    notes=(),
)
PARTITION = Partition(files=("a.py",), size=Size(1, 1))
UNIT_EVAL = Eval(id="unit", command="unit")
CRASH = Failure(Kind.CRASH, "it crashed")
APPROVED = ApprovalDecision(approved=True)
REJECTED = ApprovalDecision(approved=False, reason="Not like that")


def make_finding(defect_class, severity="major", line=1):
    finding = Finding(
        **dict.fromkeys(["quote", "consequence", "failure"], f"{defect_class}{line}"),
        file="a.py",
        line_start=line,
        line_end=line,
        severity=severity,
        defect_class=defect_class,
    )
    return finding, QuoteLocation(quote_check="exact", context_lines=("", ""), is_unique=True)


def make_assessment(tier="low", user_facing=False):
    return Assessment(objective="It works", tier=tier, rationale="A test", user_facing=user_facing)


def make_check_result(exit_code, status=None):
    status = status or ("failed" if exit_code else "passed")
    return CheckResult(command="", commit="", status=status, exit_code=exit_code, output="")


def make_evals_result(*evals):
    edits = Edits(tree="0", excluded_paths={})
    return SuiteEditResult(summary="", edits=edits, suite=EvalSuite(eval=evals), diff="")


def make_repair_result(*, was_defective, tree="1"):
    return RepairResult(
        summary="",
        edits=Edits(tree=tree, excluded_paths={}),
        suite=EvalSuite(eval=(UNIT_EVAL,)),
        diff="",
        was_defective=was_defective,
        baseline_commit="0",
    )


@dataclass
class Scenario:
    """Returns the result of each job. A commit has the id of its tree, and the target's is "0"."""

    trees: str = "12345"  # The builder's tree in each round, as one character.
    failing_commands: dict = field(default_factory=dict)  # By tree. Every command fails on "0".
    findings: dict = field(default_factory=dict)  # Tree to the findings that its review raises.
    build_fields: dict = field(default_factory=dict)  # More fields of the builder's result.
    overrides: dict = field(default_factory=dict)  # Job type to its result, or a list of them.

    def __call__(self, job):
        if job.type_name in self.overrides:
            override = self.overrides[job.type_name]
            return override.pop(0) if isinstance(override, list) else override
        match job.type_name:
            case "loop.intake":
                return make_assessment()
            case "loop.build":
                return self._make_build_result(job)
            case "commit":
                return self._make_commit_result(job)
            case "check":
                has_failed = job.commands[0] in self.failing_commands.get(job.commit, ())
                return make_check_result(int(has_failed or job.commit == "0"))
            case "schedule-reviews":
                partitions = () if job.last_reviewed_commit == job.commit else (PARTITION,)
                return Scope(files=("a.py",), skipped={}, partitions=partitions)
            case "review":
                return ReviewResult(findings=self.findings.get(job.commit, []), unreviewed_files={})
        return self._get_fixed_result(job)

    def _get_fixed_result(self, job):
        if job.type_name == "publish":
            return job.branch
        return {
            "loop.reconsider": Approach(why_it_failed="Patches", approach="Rewrite it"),
            "loop.learn": [Rule(pattern="Again", rule="Do not", why="It recurs")],
            "loop.save-rules": "R",
            "drift": False,
        }[job.type_name]

    def _make_build_result(self, job):
        tree = self.trees[job.build_context.round - 1]
        fields = {"summary": f"Built {tree}", "fingerprint": f"{job.commit}>{tree}"}
        return BuildResult(edits=Edits(tree=tree, excluded_paths={}), **fields | self.build_fields)

    def _make_commit_result(self, job):
        if job.tree == job.parent:
            return None
        files = ("test_a.py",) if "grader" in job.message else ("a.py",)
        return CommitResult(commit=job.tree, tree=job.tree, files=files, weakened_checks={})


def build_report(run):
    return MODE.build_report(run, {})


def simulate_loop(
    exit_stack,
    directory,
    get_result,
    evals=(UNIT_EVAL,),
    threshold=None,
    budgets=None,
    has_shell=True,
    **config_fields,
):
    """Return the finished run, which `exit_stack` closes. `get_result(job)` completes each job.

    Asserts that the report has every stage before the run starts, and none pending when it ends.
    """
    assignment = RoleAssignment(provider="scripted", has_shell=has_shell)
    config = LoopConfig(
        target=TARGET,
        role_assignments={"builder": assignment, "reviewer": assignment},
        task="Do it",
        user_suite=EvalSuite(eval=evals, threshold=threshold),
        **{"autonomous": True} | config_fields,
    )
    run_path = Path(mkdtemp(dir=directory))
    run = exit_stack.enter_context(open_test_run(run_path, MODE.graph, config, budgets))
    assert len(build_report(run).details["stages"]) == 13
    simulate_run(run, get_result)
    assert "pending" not in get_stage_statuses(build_report(run).details).values()
    return run
