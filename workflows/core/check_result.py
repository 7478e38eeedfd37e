"""The result of one of the user's check commands."""

import operator
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from relook.engine.values import Value

MAX_OUTPUT_BYTES = 4 << 10  # How much of the end of a command's output is kept.
NOT_EXECUTABLE_EXIT_CODES = (126, 127)

ExitStatus = Literal["passed", "failed", "timed out", "not executable"]
CheckStatus = ExitStatus | Literal["killed", "rewrote the source", "flaky"]


class CheckResult(Value):
    command: str
    commit: str
    status: CheckStatus
    exit_code: int | None
    output: str
    rewrote: tuple[str, ...] = ()  # The tracked files that the command changed.
    # The id of a git tree with those changes, if they are to be committed and checked again.
    rewritten_tree: str | None = Field(default=None, exclude_if=operator.not_)
    # The failures that the parent commit does not have, if the command fails on both.
    new_failures: tuple[str, ...] = Field(default=(), exclude_if=operator.not_)

    @property
    def passed(self) -> bool:
        return self.status == "passed"


def classify_exit_code(exit_code: int | None) -> ExitStatus:
    """Return the status of a command. `exit_code` is None if it did not exit by itself."""
    if exit_code is None:
        return "timed out"
    if exit_code in NOT_EXECUTABLE_EXIT_CODES:
        return "not executable"
    return "passed" if exit_code == 0 else "failed"


def truncate_output(output: str) -> str:
    """Return the last `MAX_OUTPUT_BYTES` bytes of `output`, without a partial character."""
    return output.encode(errors="replace")[-MAX_OUTPUT_BYTES:].decode(errors="ignore")


def find_regressed_checks(
    before: Sequence[CheckResult], after: Sequence[CheckResult]
) -> list[CheckResult]:
    """Return the results in `after` that are flaky, or worse than in `before`."""
    passing_commands = {result.command for result in before if result.passed}
    return [
        result
        for result in after
        if not result.passed
        and (result.command in passing_commands or result.new_failures or result.status == "flaky")
    ]
