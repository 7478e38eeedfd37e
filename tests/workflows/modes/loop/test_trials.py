"""Maps the outcome of a command to a trial."""

import pytest

from relook.adapters.providers.base import ExecutedCommand
from relook.workflows.findings.evidence import find_command_evidence
from relook.workflows.modes.loop.trials import RunCommandReply, Trial


@pytest.mark.parametrize(
    ("exit_code", "output", "status"),
    [
        (None, "", "failed"),
        (1, "ModuleNotFoundError: No module named 'add'", "failed"),
        (2, "sh: pytest: not found\nmake: *** [Makefile:2: test] Error 127\n", "not executable"),
    ],
)
def test_trial_distinguishes_failure_from_missing_runner(exit_code, output, status):
    assert Trial.from_exit_code(exit_code, output, "run").status == status


@pytest.mark.parametrize(
    ("executed_command", "exit_code", "status", "basis"),
    [
        ("sh t.sh", 0, "passed", "run"),
        ("sh t.sh", 1, "failed", "run"),
        ("sh t.sh | tail", 0, "passed", "self-reported"),
        ("sh t.sh", None, "passed", "self-reported"),
    ],
)
def test_trial_is_self_reported_unless_event_stream_shows_exit_code(
    executed_command, exit_code, status, basis
):
    claimed = ExecutedCommand("sh t.sh", 0, "")
    evidence = find_command_evidence(claimed, [ExecutedCommand(executed_command, exit_code, "")])
    trial = Trial.from_command_evidence(evidence, RunCommandReply(exit_code=0))
    assert (trial.status, trial.basis) == (status, basis)
