"""A worker's reproducer for a finding, and what one run of it shows."""

import re
from enum import StrEnum
from hashlib import sha256
from pathlib import PurePosixPath

from pydantic import Field

from relook.workflows.core.replies import ReplyModel
lazy from relook.workflows.findings.environment_errors import (
    find_blocking_error,
    find_environment_error,
)

MAX_REPRODUCER_BYTES = 32 << 10
_PATH_COMPONENT = re.compile(r"[\w@+.-]{1,100}", re.ASCII)
_RESERVED_COMPONENTS = ("..", ".git")
_MAX_PATH_DEPTH = 16


class ReproductionOutcome(StrEnum):
    PASSED = "passed"
    REPRODUCED = "reproduced"  # It failed as claimed.
    FAILED_OTHERWISE = "failed otherwise"  # Or timed out.
    NOT_RUN = "not run"  # The machine or `setup` prevented a result.

    @property
    def is_failure(self) -> bool:
        return self in (ReproductionOutcome.REPRODUCED, ReproductionOutcome.FAILED_OTHERWISE)


class ReproducerFile(ReplyModel):
    path: str = Field(description="A new file, relative to the working directory")
    content: str

    @property
    def normal_path(self) -> PurePosixPath:
        return PurePosixPath(self.path)


class Reproducer(ReplyModel):
    """A test that fails while a defect exists. The field names are keys of replies and reports."""

    files: tuple[ReproducerFile, ...] = ()
    command: str = Field(description="A shell command that exits with 0 once the defect is gone")
    expected_failure: str = Field(
        description="Text that it prints only if it fails because of this defect. Not a regex"
    )

    def compute_digest(self) -> str:
        return sha256(self.model_dump_json().encode()).hexdigest()

    def find_error(self) -> str | None:
        """Return why this reproducer must not be run, or None."""
        if not self.command.strip() or "\0" in self.command:
            return "its command is empty or contains NUL"
        if not self.expected_failure.strip():
            return "its expected_failure is empty"
        if len(self.model_dump_json().encode()) > MAX_REPRODUCER_BYTES:
            return f"it exceeds {MAX_REPRODUCER_BYTES >> 10} KiB"
        paths = [file.normal_path for file in self.files]
        for path in paths:
            if not _is_valid_path(path):
                return f"{str(path)!r} is not a plain relative path"
            if sum(other.is_relative_to(path) for other in paths) > 1:
                return f"several of its files are at or below {path}"
        return None

    def classify_run(self, exit_code: int | None, output: str) -> ReproductionOutcome:
        """Return what a run shows. `exit_code` is None for a timeout."""
        if exit_code == 0:
            return ReproductionOutcome.PASSED
        expected_failure = self.expected_failure.strip()
        if (
            exit_code is not None
            and expected_failure in self._remove_echoed_source(output)
            and not find_environment_error(exit_code, output, expected_failure)
        ):
            return ReproductionOutcome.REPRODUCED
        if find_blocking_error(exit_code, output):
            return ReproductionOutcome.NOT_RUN
        return ReproductionOutcome.FAILED_OTHERWISE

    def _remove_echoed_source(self, output: str) -> str:
        """A traceback quotes the test's source, with its failure message, whatever the error is."""
        expected_failure = self.expected_failure.strip()
        for source in (self.command, *(file.content for file in self.files)):
            for line in map(str.strip, source.splitlines()):
                if expected_failure in line and line != expected_failure:
                    output = output.replace(line, "")
        return output


def _is_valid_path(path: PurePosixPath) -> bool:
    return 0 < len(path.parts) <= _MAX_PATH_DEPTH and all(
        _PATH_COMPONENT.fullmatch(part) and part.lower() not in _RESERVED_COMPONENTS
        for part in path.parts
    )
