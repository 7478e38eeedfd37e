"""Validates the unit, the candidate and the test receipt, before any budget is spent."""

from pathlib import Path

from relook.adapters.git.repository import Repository
from relook.adapters.git.runner import find_repository_root
from relook.adapters.git.target import Target, pin_change
from relook.engine.errors import InvalidRequestError
from relook.engine.values import replace_fields
from relook.workflows.modes.gate.assurance import Assurance, is_commit_id_of
from relook.workflows.modes.gate.config import GateConfig
from relook.workflows.modes.gate.independence import is_related_name
from relook.workflows.modes.gate.packet import Packet
from relook.workflows.modes.gate.reservation import normalize_unit_name


def validate_unit(packet: Packet) -> str:
    """Return the packet's unit. Raises `InvalidRequestError` if it is missing or undeclared."""
    if not packet.unit or not packet.author:
        missing_key = "author" if packet.unit else "unit"
        raise InvalidRequestError(
            f"the gate needs the {missing_key}; pass --{missing_key}, or set it in the packet",
            code="missing-author" if packet.unit else "missing-unit",
        )
    if packet.boundary not in (None, packet.cadence):
        raise InvalidRequestError(
            f"the boundary {packet.boundary!r} is undeclared: the cadence is {packet.cadence}."
            f" Run the gate when the {packet.cadence} ends, or declare another cadence",
            code="undeclared-boundary",
        )
    declared_units = set(map(normalize_unit_name, packet.units))
    if declared_units and normalize_unit_name(packet.unit) not in declared_units:
        raise InvalidRequestError(
            f"the unit {packet.unit!r} is undeclared; the packet has {', '.join(packet.units)}",
            code="undeclared-unit",
        )
    return packet.unit


def pin_candidate(staging_directory: Path, working_directory: Path, packet: Packet) -> Target:
    """Pin the packet's candidate and baseline in a new workspace at `staging_directory`."""
    if not (root := find_repository_root(working_directory)):
        raise InvalidRequestError(
            f"{working_directory} is not in a git repository; the gate reviews commits",
            code="not-a-repository",
        )
    repository = Repository(root)
    candidate_ref = packet.candidate or "HEAD"
    commit = repository.resolve_commit(candidate_ref)
    # A commit id is exact, whereas a name for the checkout may also mean its uncommitted changes.
    names_checkout = commit == repository.get_head() and not is_commit_id_of(candidate_ref, commit)
    if names_checkout and repository.git("status", "--porcelain", "-uno"):
        raise InvalidRequestError(
            "the candidate is unstable: tracked files have uncommitted changes. Commit or stash"
            f" them, or name the commit by its id: {commit[:12]}",
            code="uncommitted-changes",
        )
    if not (baseline_ref := packet.baseline or repository.find_default_branch()):
        raise InvalidRequestError(
            "there is no default branch to use as the baseline; pass --base",
            code="no-default-branch",
        )
    target = pin_change(staging_directory, root, candidate_ref, baseline_ref, dirty=False)
    notes = ("You have uncommitted work, which is not reviewed.",) if target.notes else ()
    return replace_fields(target, notes=notes)


def validate_candidate(config: GateConfig, baseline_ref: str | None) -> None:
    """Raise `InvalidRequestError` if the candidate cannot be reviewed or has no valid assurance.

    `baseline_ref` is the baseline that the user named. If it is None, the merge base is used.
    """
    target = config.target
    if baseline_ref and not _has_ancestor(target, baseline_ref):
        raise InvalidRequestError(
            f"the candidate does not descend from the baseline {baseline_ref}; rebase it, or pass"
            f" their merge base: --base {target.base[:12]}",
            code="baseline-not-ancestor",
        )
    if target.head_tree == target.base_tree:
        raise InvalidRequestError(
            f"the candidate is unchanged from the baseline ({target.label}); commit the work,"
            " or name an earlier --base",
            code="candidate-unchanged",
        )
    if config.assurance:
        _validate_test_receipt(config.assurance, config)
    elif not config.checks:
        raise InvalidRequestError(
            "there is no assurance: pass a --test-receipt, or a --check to build one from",
            code="no-assurance",
        )


def _has_ancestor(target: Target, ref: str) -> bool:
    """Return whether `ref` is an ancestor of `target.head`.

    `target.base` is a later commit than `ref` if `ref` is a branch that is behind its upstream.
    """
    repository = Repository(Path(target.root))
    commit = repository.resolve_commit(ref)
    return repository.find_merge_base(commit, target.head) == commit


def _validate_test_receipt(receipt: Assurance, config: GateConfig) -> None:
    head, base = config.target.head, config.target.base
    if not is_commit_id_of(receipt.candidate_revision, head):
        raise _make_receipt_error(
            f"is bound to {receipt.candidate_revision}, not to the commit {head[:12]}",
            code="test-receipt-wrong-candidate",
        )
    if receipt.baseline_revision and not is_commit_id_of(receipt.baseline_revision, base):
        raise _make_receipt_error(
            f"has the baseline {receipt.baseline_revision}, not {base[:12]}",
            code="test-receipt-wrong-baseline",
        )
    if receipt.receipt_kind.casefold() != "assurance":
        raise _make_receipt_error(
            f"has the receipt_kind {receipt.receipt_kind!r}, not 'assurance'",
            code="test-receipt-wrong-kind",
        )
    if is_related_name(receipt.issuer, config.author):
        raise _make_receipt_error(
            "was issued by the author, or names no issuer", code="test-receipt-not-independent"
        )


def _make_receipt_error(problem: str, *, code: str) -> InvalidRequestError:
    message = f"the test receipt {problem}; get another, or omit it and pass a --check"
    return InvalidRequestError(message, code=code)
