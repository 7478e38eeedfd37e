"""Decides what a request for a unit may do once the unit's review is spent."""

from pathlib import Path

from relook.adapters.git.repository import Repository
from relook.engine.errors import InvalidRequestError
from relook.engine.values import replace_fields
from relook.workflows.modes.gate.config import GateConfig
from relook.workflows.modes.gate.findings import GateVerdict
from relook.workflows.modes.gate.review_grant import ReviewGrant


def build_follow_up_config(
    grant: ReviewGrant, requested: GateConfig, *, has_owning_run: bool
) -> GateConfig:
    """Return the config of a run that repeats the result of `grant`, or continues with its repair.

    `has_owning_run` is whether the run that `grant` names still exists. Raises
    `InvalidRequestError` if `requested` would need another review or another repair.
    """
    spent = f"unit {requested.unit} has spent its one review, on {grant.candidate_commit[:12]}"
    amend_hint = f"Its owner can grant another with `relook amend {grant.run_id} --reason R`"
    if not (has_owning_run or grant.result or grant.is_transferable):
        raise InvalidRequestError(
            f"{spent}, and the unfinished run {grant.run_id} is missing; if it was moved, pass its"
            f" directory as --rundir. {amend_hint}",
            code="owning-run-missing",
        )
    # A stored pass must not hide a newer failure.
    if requested.assurance and (failure := requested.assurance.find_failure()):
        raise InvalidRequestError(
            f"{spent}, but this test receipt fails: {failure}. Get one that passes",
            code="test-receipt-failed",
        )

    target = requested.target
    receipt_checks = grant.receipt.closure_checks if grant.receipt else ()
    checks = tuple(dict.fromkeys([*receipt_checks, *requested.checks]))
    config = replace_fields(requested, inherited_grant=grant, checks=checks)
    if _is_reviewed_or_repaired_tree(grant, target.head_tree):
        # Once the candidate is merged, its merge base differs from its baseline.
        if target.base not in (grant.baseline_commit, grant.candidate_commit, target.head):
            raise InvalidRequestError(
                f"{spent} against another baseline, {grant.baseline_commit[:12]}. {amend_hint}",
                code="baseline-changed",
            )
        return config
    if has_owning_run and grant.repair_source == target.head and not grant.result:
        return config

    # Any other commit can only be the unit's repair.
    if grant.repair_source:
        raise InvalidRequestError(f"{spent}, and its one repair. {amend_hint}", code="repair-spent")
    if grant.result or not grant.receipt or grant.receipt.verdict != GateVerdict.REPAIR_REQUIRED:
        raise InvalidRequestError(
            f"{spent}; a new candidate does not get another. {amend_hint}", code="review-spent"
        )
    if not _is_ancestor(Path(target.root), grant.candidate_commit, target.head):
        raise InvalidRequestError(
            f"{spent}, and a repair must descend from that commit; put it on top, with"
            f" `git reset --soft {grant.candidate_commit[:12]}` and `git commit`",
            code="repair-not-descendant",
        )
    reviewed_target = replace_fields(
        target, head=grant.candidate_commit, head_tree=grant.candidate_tree
    )
    return replace_fields(config, target=reviewed_target, repair_commit=target.head)


def _is_reviewed_or_repaired_tree(grant: ReviewGrant, tree: str) -> bool:
    closure = grant.result.closure if grant.result else None
    return tree == grant.candidate_tree or (closure is not None and tree == closure.tree)


def _is_ancestor(root: Path, ancestor: str, commit: str) -> bool:
    # `ancestor` may have been rewritten and garbage-collected, so git is not given its id.
    return ancestor in Repository(root).git.read_text("rev-list", commit).split()
