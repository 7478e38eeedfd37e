"""The format versions of a reservation. Each archive's ref was written by the first release."""

import pytest

from relook.adapters.git.repository import Repository
from relook.engine.errors import InvalidRequestError
from relook.engine.values import replace_fields
from relook.workflows.modes.gate.reservation import FORMAT_VERSION, ReservationStore
from tests.stored.archive import STORED_DIRECTORY, extract_archive
from tests.workflows.modes.gate.common import (
    RESERVATION_REF,
    read_reservation_document,
    write_reservation_document,
)


def open_released_store(project, scenario="gate-waiting-amended"):
    extract_archive(STORED_DIRECTORY / "0001" / f"{scenario}.tar.xz", project)
    assert "format_version" not in read_reservation_document(project)
    return ReservationStore(project.root)


def test_read_reservation_converts_unversioned_document(project):
    store = open_released_store(project, "gate-closed-by-user")
    document = read_reservation_document(project)

    reservation = store.read_reservation("sums")

    grant, old_grant = reservation.grant, document["turn"]
    assert (grant.run_id, grant.run_directory) == (old_grant["run"], old_grant["rundir"])
    assert grant.baseline_commit == old_grant["baseline"]
    assert grant.candidate_commit == old_grant["candidate"]
    assert grant.candidate_tree == old_grant["tree"]
    assert grant.receipt.to_document() == old_grant["receipt"]
    assert grant.repair_source == grant.result.closure.commit == old_grant["repair"]
    (amendment,), (old_amendment,) = reservation.amendments, document["amendments"]
    assert amendment.granted_by == old_amendment["by"]
    assert amendment.granted_at == old_amendment["at"]
    assert amendment.previous_grant.run_id == old_amendment["earlier"]["run"]
    assert store.list_reservations(grant.run_id[:4]) == [reservation]


def test_read_reservation_converts_partial_review(project):
    store = open_released_store(project, "gate-partial-review")
    result = store.read_reservation("sums").grant.result
    assert list(result.partial_review.unread) == ["part1.py"]


def test_save_grant_leaves_unversioned_document_when_grant_is_unchanged(project):
    store = open_released_store(project)
    blob_id = project.run_git("rev-parse", RESERVATION_REF)
    reservation = store.read_reservation("sums")
    assert store.save_grant("sums", reservation.amendments, reservation.grant)
    assert project.run_git("rev-parse", RESERVATION_REF) == blob_id


def test_save_grant_replaces_unversioned_document(project):
    store = open_released_store(project)
    old_receipt = read_reservation_document(project)["turn"]["receipt"]
    reservation = store.read_reservation("sums")
    grant = replace_fields(reservation.grant, repair_source="fixer")

    assert store.save_grant("sums", reservation.amendments, grant)

    document = read_reservation_document(project)
    assert document["format_version"] == FORMAT_VERSION
    assert document["grant"]["receipt"] == old_receipt
    assert store.read_reservation("sums") == replace_fields(reservation, grant=grant)


def test_save_grant_fails_when_unversioned_document_changes_before_swap(project, monkeypatch):
    store = open_released_store(project)
    reservation = store.read_reservation("sums")
    competing_document = read_reservation_document(project)
    competing_document["turn"] |= {"run": "other", "repair": "fixer"}
    swap_ref_text = Repository.swap_ref_text

    def swap_after_competing_write(*arguments):
        write_reservation_document(project, competing_document)
        return swap_ref_text(*arguments)

    monkeypatch.setattr(Repository, "swap_ref_text", swap_after_competing_write)
    grant = replace_fields(reservation.grant, repair_source="fixer")

    assert not store.save_grant("sums", reservation.amendments, grant)
    assert read_reservation_document(project) == competing_document


def test_amend_reservation_keeps_history_of_unversioned_document(project):
    store = open_released_store(project)
    original = store.read_reservation("sums")

    assert store.amend_reservation("sums", 1, "Redesigned") == original.grant

    first_amendment, second_amendment = store.read_reservation("sums").amendments
    assert (first_amendment,) == original.amendments
    assert second_amendment.previous_grant == original.grant


@pytest.mark.parametrize(
    ("document", "expected_code"),
    [
        ({"format_version": FORMAT_VERSION + 1, "renamed": "sums"}, "reservation-too-new"),
        ({"format_version": "two", "unit": "sums"}, "reservation-corrupt"),
        ({"format_version": FORMAT_VERSION, "unit": "sums", "turn": None}, "reservation-corrupt"),
        ({"unit": "sums", "turn": "text"}, "reservation-corrupt"),
        ({"unit": "sums", "amendments": 1}, "reservation-corrupt"),
        ([], "reservation-corrupt"),
    ],
)
def test_amend_reservation_rejects_unreadable_document(project, document, expected_code):
    write_reservation_document(project, document)
    with pytest.raises(InvalidRequestError) as error:
        ReservationStore(project.root).amend_reservation("sums", 0, "Redesigned")
    assert error.value.code == expected_code
    assert read_reservation_document(project) == document
