"""Stores each unit's reservation of its one review in a git ref, where it outlives every run."""

import getpass
import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from relook.adapters.git.repository import Repository
from relook.engine.errors import InvalidRequestError
from relook.engine.values import Value, replace_fields
from relook.migrations.format_0002.gate import convert_reservation
from relook.workflows.core.text import format_one_line, normalize_whitespace
from relook.workflows.modes.gate.review_grant import Amendment, ReviewGrant

REF_PREFIX = "refs/relook/gate"
# No store migration reaches a ref, so an older document is converted each time it is read. A
# document without a `format_version` has format 1.
FORMAT_VERSION: Literal[2] = 2


class UnitReservation(Value):
    """The JSON document in a unit's ref."""

    format_version: Literal[2] = FORMAT_VERSION
    unit: str
    grant: ReviewGrant | None = None  # None while the unit's review is unspent.
    amendments: tuple[Amendment, ...] = ()


class ReservationStore:
    """The reservations of the repository at `root`.

    Every write is a compare-and-swap against the text that was read, whatever its format version.
    After a conflict, it reads the ref again and retries.
    """

    def __init__(self, root: Path) -> None:
        self._repository = Repository(root)

    def read_reservation(self, unit: str) -> UnitReservation:
        """Return the reservation of `unit`, which has no grant if the unit has no ref."""
        _, reservation = self._read_ref(unit)
        return reservation

    def list_reservations(self, run_id_prefix: str) -> list[UnitReservation]:
        """Return the reservations whose grant has a run id that starts with `run_id_prefix`."""
        reservations = (
            _parse_reservation(ref, self._repository.read_ref_text(ref) or "")
            for ref in self._repository.list_refs(REF_PREFIX)
        )
        return [
            reservation
            for reservation in reservations
            if reservation.grant and reservation.grant.run_id.startswith(run_id_prefix)
        ]

    def save_grant(self, unit: str, amendments: tuple[Amendment, ...], grant: ReviewGrant) -> bool:
        """Store `grant` in the reservation of `unit`, and return whether that was allowed.

        It is not allowed if another run owns the unit, or if the stored amendments differ from
        `amendments`, which are those that the run started with.
        """
        while True:
            stored_text, reservation = self._read_ref(unit)
            if stored_text is None:  # For example, the run was moved to another clone.
                reservation = UnitReservation(unit=unit, amendments=amendments)
            if reservation.amendments != amendments:
                return False
            if reservation.grant and not grant.can_replace(reservation.grant):
                return False
            if reservation.grant == grant:
                return True
            if self._compare_and_swap(stored_text, replace_fields(reservation, grant=grant)):
                return True

    def amend_reservation(self, unit: str, amendment_count: int, reason: str) -> ReviewGrant:
        """Allow another review of `unit`, and return the grant that this ends.

        Raises `InvalidRequestError` if the unit has no grant, or if it does not have exactly
        `amendment_count` earlier amendments.
        """
        git_user_name = self._repository.git.try_read_text("config", "user.name")
        granted_by = format_one_line(git_user_name or getpass.getuser())
        granted_at = datetime.now(UTC).isoformat(timespec="seconds")
        while True:
            stored_text, reservation = self._read_ref(unit)
            if not (grant := reservation.grant):
                raise InvalidRequestError(
                    f"unit {unit} already has an unspent review; run `relook gate`",
                    code="review-unspent",
                )
            if len(reservation.amendments) != amendment_count:
                raise InvalidRequestError(
                    f"that run was already amended; unit {unit} belongs to run {grant.run_id}",
                    code="already-amended",
                )
            amendment = Amendment(
                reason=reason, granted_by=granted_by, granted_at=granted_at, previous_grant=grant
            )
            amendments = (*reservation.amendments, amendment)
            amended = replace_fields(reservation, grant=None, amendments=amendments)
            if self._compare_and_swap(stored_text, amended):
                return grant

    def _read_ref(self, unit: str) -> tuple[str | None, UnitReservation]:
        """Return the text of the unit's ref, or None if it has no ref, and its reservation."""
        ref = get_reservation_ref(unit)
        text = self._repository.read_ref_text(ref)
        return text, UnitReservation(unit=unit) if text is None else _parse_reservation(ref, text)

    def _compare_and_swap(self, expected_text: str | None, reservation: UnitReservation) -> bool:
        ref = get_reservation_ref(reservation.unit)
        text = reservation.model_dump_json(indent=1) + "\n"
        return self._repository.swap_ref_text(ref, text, expected_text)


def normalize_unit_name(unit: str) -> str:
    """Remove differences of case and spacing, so that respelling a unit gains no review."""
    return normalize_whitespace(unit.casefold())


def get_reservation_ref(unit: str) -> str:
    name_hash = hashlib.sha256(normalize_unit_name(unit).encode()).hexdigest()
    return f"{REF_PREFIX}/{name_hash[:20]}"


def _parse_reservation(ref: str, text: str) -> UnitReservation:
    try:
        document = json.loads(text)
        version = document.get("format_version")
        if version is None:
            document = convert_reservation(document)
        elif version > FORMAT_VERSION:
            raise InvalidRequestError(
                f"the reservation in {ref} has format version {version}, but this relook reads at"
                f" most version {FORMAT_VERSION}; upgrade relook",
                code="reservation-too-new",
            )
        return UnitReservation.model_validate(document)
    # JSON of the wrong structure raises AttributeError or TypeError before it is validated.
    except (ValueError, AttributeError, TypeError, RecursionError) as error:
        raise InvalidRequestError(
            f"the reservation in {ref} is invalid, or its receipt was edited; restore the ref",
            code="reservation-corrupt",
        ) from error
