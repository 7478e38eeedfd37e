"""For any results of its jobs, the graph ends within its budgets, and `clean` is correct."""

import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from relook.adapters.executors.messages import Edits
from relook.adapters.git.target import Target
from relook.engine.failures import Failure, Kind
from relook.engine.values import replace_fields
from relook.testing.simulator import open_test_run, simulate_run
from relook.workflows.core.check_result import CheckResult
from relook.workflows.editing.checks import Check
from relook.workflows.editing.commits import CommitResult, CreateCommit, get_head_checkpoint
from relook.workflows.editing.editor import EditResult
from relook.workflows.editing.fixer import FixJob
from relook.workflows.editing.publishing import DetectDrift, PublishBranch
from relook.workflows.editing.reproduction import RunReproducer, TrialResult, find_trial_result
from relook.workflows.editing.stacking import DraftCommit, StackCommits, StackEntry
from relook.workflows.findings.location import locate_quote
from relook.workflows.findings.model import Finding
from relook.workflows.findings.reproducers import Reproducer, ReproductionOutcome
from relook.workflows.findings.tracking import TrackedFinding
from relook.workflows.findings.verdicts import Verdict, VerdictStatus
from relook.workflows.modes.fix.config import FixConfig
from relook.workflows.modes.fix.graph import GRAPH
from relook.workflows.modes.fix.proving import find_valid_proof
from relook.workflows.modes.fix.scoping import ComputeScope
from relook.workflows.modes.fix.triage import TriageDecision, TriageQuestion
from relook.workflows.review.change_review import ReviewPartition
from relook.workflows.review.coverage import Coverage
from relook.workflows.review.partitions import Partition, Size
from relook.workflows.review.reviewer import ReviewResult
from relook.workflows.review.scheduling import ScheduleReviews
from relook.workflows.review.scope import Scope
from relook.workflows.review.verifier import VerificationResult, VerifyFindings

FILES = ("a.py", "b.py")
SOURCE_LINES = [f"line{index}" for index in range(4)]
TARGET = Target(
    kind="commits",
    root="/",
    label="",
    base="base",
    base_tree="base",
    head="0",
    head_tree="0",
    config_commit="base",
    skipped={},
    notes=(),
)
CONFIG = FixConfig(target=TARGET, checks=("check",))
BUDGETS = frozendict(rounds=4, fixes=8, integrations=12, answers=3)
JOB_TYPES_BY_BUDGET = frozendict(
    rounds=ScheduleReviews, fixes=FixJob, integrations=StackCommits, answers=TriageQuestion
)


class RandomResults:
    """Generates a random result for each job, and records what was reviewed and checked."""

    def __init__(self, random):
        self.random = random
        self.reviewed_versions = set()  # Pairs of a path and a commit.
        self.check_status_by_commit = {}
        self.verified_commit_by_verdict = {}  # By the verdict's rationale, which is unique.
        self.commit_count = 0

    def generate_result(self, job):
        is_agent_job = isinstance(job, ReviewPartition | VerifyFindings | FixJob)
        can_fail = is_agent_job or isinstance(job, RunReproducer)
        if can_fail and self._sample_boolean(0.1):
            return Failure(Kind.CRASH, "")
        generators = {
            ComputeScope: self._generate_scope,
            ScheduleReviews: self._generate_scope,
            Check: self._generate_check_result,
            ReviewPartition: self._generate_review_result,
            VerifyFindings: self._generate_verification_result,
            FixJob: self._generate_edit_result,
            CreateCommit: self._generate_commit_result,
            StackCommits: self._generate_stack_entries,
            RunReproducer: self._generate_trial_result,
            TriageQuestion: self._generate_triage_decision,
            DetectDrift: lambda job: False,
            PublishBranch: lambda job: None,
        }
        return generators[type(job)](job)

    def _sample_boolean(self, probability):
        return self.random.random() < probability

    def _generate_scope(self, job):
        partitions = tuple(Partition(files=(path,), size=Size(1, 1)) for path in FILES)
        return Scope(files=FILES, skipped={}, partitions=partitions)

    def _generate_edit_result(self, job):
        edits = Edits(tree=str(self.random.randrange(40)), excluded_paths={})
        return EditResult(summary="", edits=edits)

    def _generate_triage_decision(self, job):
        if job.parked and self._sample_boolean(0.7):
            return TriageDecision(action="unpark", findings=job.parked)
        return TriageDecision(action="dismiss", findings=job.parked + job.referred)

    def _generate_check_result(self, job):
        status = "failed" if self._sample_boolean(0.2) else "passed"
        self.check_status_by_commit[job.commit] = status
        return CheckResult(
            command="check", commit=job.commit, status=status, exit_code=0, output=""
        )

    def _generate_review_result(self, job):
        (path,) = job.partition.files
        self.reviewed_versions.add((path, job.commit))
        fields = {
            "file": path,
            "severity": "major",
            "consequence": "c",
            "failure": "f",
            "quote": "",
        }
        findings = [
            locate_quote(Finding(line_start=line, line_end=line, **fields), SOURCE_LINES)
            for line in range(1, len(SOURCE_LINES) + 1)
            if self._sample_boolean(0.15)
        ]
        return ReviewResult(findings=findings, unreviewed_files={})

    def _generate_verification_result(self, job):
        verdicts = {}
        for tracked in job.findings:
            rationale = f"verdict {len(self.verified_commit_by_verdict)}"
            self.verified_commit_by_verdict[rationale] = job.commit
            status = self.random.choice(list(VerdictStatus))
            reproducer = (
                Reproducer(command=rationale, expected_failure="failed")
                if self._sample_boolean(0.7)
                else None
            )
            verdicts[tracked.id] = Verdict(
                status=status, rationale=rationale, reproducer=reproducer
            )
        return VerificationResult(verdicts=verdicts)

    def _generate_trial_result(self, job):
        likely_outcomes = [ReproductionOutcome.PASSED, ReproductionOutcome.REPRODUCED]
        outcome = self.random.choice([*ReproductionOutcome, *likely_outcomes * 2])
        return TrialResult(trial_key=job.trials[0].key, outcome=outcome, output="")

    def _generate_stack_entries(self, job):
        entries, parent = [], job.parent
        for draft in job.drafts:
            if draft.job.parent == parent:
                entry = StackEntry(stacked=draft)
            elif self._sample_boolean(0.15):
                entry = StackEntry(conflicting_paths=FILES[:1])
            else:
                commit_job = replace_fields(draft.job, parent=parent)
                result = self._generate_commit_result(commit_job)
                entry = StackEntry(stacked=result and DraftCommit(job=commit_job, result=result))
            entries.append(entry)
            parent = entry.stacked.result.commit if entry.stacked else parent
        return tuple(entries)

    def _generate_commit_result(self, job):
        if self._sample_boolean(0.2):  # The fixer changed nothing.
            return None
        self.commit_count += 1
        weakened_checks = {"test_a.py": "skips a test"} if self._sample_boolean(0.1) else {}
        commit = f"c{self.commit_count}"
        return CommitResult(
            commit=commit, tree=job.tree, files=FILES, weakened_checks=weakened_checks
        )


@settings(max_examples=80)
@given(st.randoms(use_true_random=True), st.sampled_from([1, 32]))
def test_graph_ends_within_budgets_and_is_clean_only_when_reviewed_and_checked(
    random, max_batch_size
):
    config = replace_fields(CONFIG, max_batch_size=max_batch_size)
    results = RandomResults(random)
    with (
        tempfile.TemporaryDirectory() as directory,
        open_test_run(Path(directory), GRAPH, config, BUDGETS) as run,
    ):
        outcome = simulate_run(run, results.generate_result, random.choice).name
        for name, job_type in JOB_TYPES_BY_BUDGET.items():
            assert run.get_spent(name) <= BUDGETS[name]
            # An answer is charged after its question, so the last one can exceed the budget.
            uncharged_count = int(name == "answers" and "the answers budget" in run.reason)
            final_count = run.get_spent("final-reviews") if name == "rounds" else 0
            job_count = len(run.jobs(job_type, all_states=True))
            assert job_count == run.get_spent(name) + uncharged_count + final_count

        findings = run.list_records(TrackedFinding)
        for tracked in findings:
            rationale = tracked.verdict.rationale if tracked.verdict else None
            assert tracked.verified_commit == results.verified_commit_by_verdict.get(rationale)

        final_commit = get_head_checkpoint(run).commit
        assert final_commit in results.check_status_by_commit
        if results.check_status_by_commit[TARGET.head] == "passed":
            assert results.check_status_by_commit[final_commit] == "passed"
        if run.get_remaining("integrations"):
            assert run.noted(Coverage).commit == final_commit

        if outcome == "clean":
            assert {(path, final_commit) for path in FILES} <= results.reviewed_versions
            assert results.check_status_by_commit[final_commit] == "passed"
            closed_statuses = {"fixed", "resolved", "refuted", "dismissed"}
            closed_statuses |= {"not introduced", "intended", "harmless"}
            assert {tracked.status for tracked in findings} <= closed_statuses
            for tracked in findings:
                if tracked.status == "fixed" and (proof := find_valid_proof(run, tracked.id)):
                    result = find_trial_result(run, proof.reproducer, final_commit)
                    assert not result.outcome.is_failure
