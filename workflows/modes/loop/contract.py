"""The eval contract: the evals that a run is graded by, which are frozen before the first build."""

from collections.abc import Iterator
from typing import override

from relook.engine.values import Record, replace_fields
from relook.workflows.core.approval import Approval, was_approved, was_rejected
from relook.workflows.editing.commits import CommitResult
from relook.workflows.modes.loop.approvals import Choice, create_approval_jobs, list_approvals
from relook.workflows.modes.loop.config import LoopRun
from relook.workflows.modes.loop.evals import EvalSuite, RiskTier


class Contract(Record, name="loop.contract"):
    revision: int = 1  # Only the repair of a grader makes another.
    suite: EvalSuite
    tier: RiskTier | None
    baseline_commit: str  # The original code, with the graders of this revision.
    generated_paths: tuple[str, ...] = ()  # The grader files that a model wrote.
    unapproved_eval_ids: tuple[str, ...] = ()  # relook may not run their commands itself.
    is_approved: bool = False

    @property
    @override
    def key(self) -> str:
        return str(self.revision)

    def format_lines(self) -> Iterator[str]:
        """Yield the contract as it is shown to the user for approval."""
        yield f"risk tier: {self.tier or 'not classified'}"
        for eval_ in self.suite.eval:
            author = ", written by a model" if eval_.id in self.unapproved_eval_ids else ""
            # Without a prefix, the later lines of a command could be mistaken for prose.
            grader = eval_.grader.replace("\n", "\n    | ")
            yield f"{eval_.id} ({eval_.describe_criteria()}{author}): {grader}"
        if self.suite.threshold:
            yield f"soft threshold: {self.suite.threshold:g}"
        if self.generated_paths:
            yield f"files written to grade it: {', '.join(self.generated_paths)}"


class ContractProposal(Record, name="loop.proposal"):
    """A contract that has not been adopted yet."""

    contract: Contract
    commit_result: CommitResult | None = None  # Has its grader files. None if it changes no file.
    description: str = ""
    diff: str = ""
    choices: tuple[Choice, ...] = ()

    @property
    def is_repair(self) -> bool:
        return self.contract.revision > 1

    @property
    def title(self) -> str:
        return "the repaired eval contract" if self.is_repair else "the eval contract"


def has_contract(run: LoopRun) -> bool:
    return bool(run.list_records(Contract))


def get_contract(run: LoopRun) -> Contract:
    """Return the latest adopted contract. There must be one."""
    return run.list_records(Contract)[-1]


def create_contract_approval_jobs(run: LoopRun) -> list[Approval]:
    proposal = run.noted(ContractProposal)
    if _repeats_command_line(run, proposal):
        return []
    lines = list(proposal.contract.format_lines())
    if proposal.description:
        lines.append(proposal.description)
    lines += [choice.format_with_kind() for choice in proposal.choices]
    if proposal.diff:
        lines.append(f"`relook report {run.id}` shows the files")
    return create_approval_jobs(run, f"{proposal.title.capitalize()} needs your approval.", lines)


def _repeats_command_line(run: LoopRun, proposal: ContractProposal) -> bool:
    """Return whether `proposal` has only the checks that the user typed, and is the first."""
    return (
        run.plan.has_typed_suite
        and proposal.contract.suite == run.plan.user_suite
        and not (proposal.is_repair or proposal.commit_result or list_approvals(run))
        and not any(choice.needs_approval for choice in proposal.choices)
    )


def was_repair_rejected(run: LoopRun) -> bool:
    return run.noted(ContractProposal).is_repair and was_rejected(run)


def adopt_proposal(run: LoopRun, proposal: ContractProposal) -> None:
    """Make the contract of `proposal` current, and accept the commit of its grader files."""
    contract = proposal.contract
    if was_approved(run):
        contract = replace_fields(contract, is_approved=True, unapproved_eval_ids=())
    run.note(contract)
    if proposal.commit_result:
        run.note(proposal.commit_result.to_checkpoint(()))
