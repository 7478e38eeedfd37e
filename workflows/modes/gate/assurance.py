"""The test receipt: evidence, independent of the author, that the tests pass.

The field names are public: they are the keys of a test receipt, and part of the review receipt.
"""

import re
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import AliasChoices, BeforeValidator, Field

from relook.workflows.core.check_result import CheckResult
from relook.workflows.core.replies import ReplyModel

_COMMIT_ID = re.compile(r"[0-9a-f]{7,64}")

UpperCase = BeforeValidator(
    lambda value: value.strip().upper() if isinstance(value, str) else value
)


class AssuranceEntry(ReplyModel):
    """The result of one command, or of one row of a verification plan."""

    id: str | int | None = None
    command: str = ""
    result: Annotated[str, UpperCase]

    @property
    def has_passed(self) -> bool:
        return self.result in ("PASS", "PASSED")


class Assurance(ReplyModel):
    """A test receipt. Other tools write it, so unknown keys are ignored."""

    issuer: str = Field(validation_alias=AliasChoices("issuer", "produced_by", "author"))
    candidate_revision: str = Field(
        validation_alias=AliasChoices("candidate_revision", "candidate_ref", "candidate")
    )
    baseline_revision: str | None = None
    receipt_kind: str = "assurance"
    verdict: Annotated[Literal["PASS", "FAIL", "NEEDS_MORE_EVIDENCE"], UpperCase]
    commands: tuple[AssuranceEntry, ...] = ()
    rows: tuple[AssuranceEntry, ...] = ()

    @property
    def entries(self) -> tuple[AssuranceEntry, ...]:
        return self.commands + self.rows

    def find_failure(self) -> str | None:
        """Return why the receipt fails, or None. An entry that did not pass overrides a PASS."""
        for entry in self.entries:
            if not entry.has_passed:
                return f"`{entry.command or entry.id}` has the result {entry.result}"
        return None if self.verdict == "PASS" else f"the verdict is {self.verdict}"


def is_commit_id_of(revision: str, commit: str) -> bool:
    """Return whether `revision` is the full or abbreviated id of `commit`.

    A branch name does not count, since it would also match the branch's later commits.
    """
    normalized = revision.strip().lower()
    return bool(_COMMIT_ID.fullmatch(normalized)) and commit.startswith(normalized)


def build_assurance(
    results: Sequence[CheckResult], expected_commands: Sequence[str], commit: str
) -> Assurance:
    """Return a test receipt for `commit`, which passes if all `expected_commands` ran and passed.

    It omits the output of `results`, which must not be stored in the user's repository.
    """
    is_complete = [result.command for result in results] == list(expected_commands)
    entries = (AssuranceEntry(command=result.command, result=result.status) for result in results)
    return Assurance(
        issuer="relook",
        candidate_revision=commit,
        verdict="PASS" if is_complete and all(result.passed for result in results) else "FAIL",
        commands=tuple(entries),
    )
