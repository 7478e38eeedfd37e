"""Grades a worker's claim to have run a command. Every mode uses `find_command_evidence`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from relook.adapters.providers.base import ExecutedCommand
from relook.workflows.core.check_result import MAX_OUTPUT_BYTES
from relook.workflows.findings.environment_errors import find_blocking_error, find_environment_error
from relook.workflows.findings.shell_commands import is_read_only_command

# What a result rests on: a run that relook saw, the worker's own report of a run, or reading.
Basis = Literal["run", "self-reported", "read"]

_QUOTE_CHARACTERS = str.maketrans("", "", "\"'\\")


@dataclass(frozen=True)
class CommandEvidence:
    """What is known about the runs of a command that a worker claims."""

    runs: tuple[ExecutedCommand, ...]  # In order. There is at least one.
    is_observed: bool  # They are from the event stream. If not, they are the worker's own report.
    is_read_only: bool  # The command only reads files, so it shows nothing about behaviour.
    # From the last run in which the command ended the line. After `pytest | tail`, it is unknown.
    own_exit_code: int | None

    @property
    def last_run(self) -> ExecutedCommand:
        return self.runs[-1]

    @property
    def basis(self) -> Basis:
        if self.is_read_only:
            return "read"
        return "run" if self.is_observed else "self-reported"

    @property
    def blocking_error(self) -> str | None:
        """The error of the environment, if no run failed for any other cause."""
        errors = [find_blocking_error(run.exit_code, run.output) for run in self.failed_runs]
        return errors[-1] if errors and all(errors) else None

    @property
    def failed_runs(self) -> list[ExecutedCommand]:
        return [run for run in self.runs if run.exit_code]

    def find_environment_error(self, claimed_defect: str, quote: str) -> str | None:
        """Return an error of the environment in the last run, other than the claimed defect."""
        output = self.last_run.output[-MAX_OUTPUT_BYTES:]
        return find_environment_error(self.last_run.exit_code, output, claimed_defect, quote)


def find_command_evidence(
    claimed: ExecutedCommand, executed: Sequence[ExecutedCommand] | None
) -> CommandEvidence | None:
    """Return the evidence that the `claimed` command ran, or None if there is none.

    `executed` has the commands in the provider's event stream, and is None if it has no stream.
    With a stream, only what the stream shows counts, and the claimed exit code and output do not.
    """
    command = _normalize_command(claimed.command)
    if not command:
        return None
    is_read_only = is_read_only_command(claimed.command)
    if executed is None:
        return CommandEvidence((claimed,), False, is_read_only, claimed.exit_code)
    runs = tuple(
        run
        for run in executed
        if command in _normalize_command(run.command)
        # To echo a command, or to search for it, is not to run it.
        and (is_read_only or not is_read_only_command(run.command))
    )
    if not runs:
        return None
    ends_line = re.compile(rf"(?:^|&& |; |sh -l?c ){re.escape(command)}(?: 2>&1)?$").search
    own_exit_codes = [run.exit_code for run in runs if ends_line(_normalize_command(run.command))]
    return CommandEvidence(runs, True, is_read_only, own_exit_codes[-1] if own_exit_codes else None)


def _normalize_command(command: str) -> str:
    """Remove quoting, since agent CLIs wrap a command in their own shell and quote it again."""
    return " ".join(command.translate(_QUOTE_CHARACTERS).split())
