"""Every mode distinguishes an error of the environment from a failure of the code."""

from types import SimpleNamespace

import pytest

from relook.adapters.providers.base import ExecutedCommand
from relook.workflows.findings.evidence import find_command_evidence
from relook.workflows.modes.loop.trials import RunCommandReply, Trial
from relook.workflows.modes.ultimate.claims import Claim, check_claims
from relook.workflows.modes.ultimate.evidence import record_evidence
from tests.workflows.findings.test_verdicts import TEST_ARGV, TEST_COMMAND, grade_claim

READ_ONLY_RESULT = (1, "OSError: [Errno 30] Read-only file system: '/a'")
ASSERTION_RESULT = (1, "AssertionError: 3 != 4")


def observe_claim(results):
    claim = Claim(claim="It works", command=TEST_COMMAND, grade="focused test passed")
    return check_claims([claim], [ExecutedCommand(TEST_COMMAND, *result) for result in results])[0]


def get_trial_status(results):
    executed = [ExecutedCommand(TEST_COMMAND, *result) for result in results]
    evidence = find_command_evidence(executed[-1], executed)
    return Trial.from_command_evidence(evidence, RunCommandReply(exit_code=0)).status


@pytest.mark.parametrize(
    "result",
    [
        (127, "bash: python: command not found"),
        READ_ONLY_RESULT,
        (1, "curl: (6) Could not resolve host: example.invalid"),
        (1, "PermissionError: [Errno 1] Operation not permitted"),
        (1, "/usr/bin/python3: No module named pytest"),
        (2, "sh: pytest: not found\nmake: *** [Makefile:2: test] Error 127\n"),
    ],
)
def test_every_mode_is_inconclusive_when_environment_fails(result):
    verdict = grade_claim("reproduced", TEST_ARGV, [(TEST_COMMAND, *result)])  # `fix` and `panel`.
    assert verdict.unresolved_reason == "blocked_by_the_environment"
    assert get_trial_status([result]) == "not executable"
    assert observe_claim([result]).outcome == "unknown"


@pytest.mark.parametrize(
    "results",
    [
        [(1, "ModuleNotFoundError: No module named 'add'")],
        [(1, "E   assert 3 == 4\nrm: Operation not permitted")],
        [(1, "FAILED a.py::test_a - KeyError\nFAILED a.py::test_b - Read-only file system")],
        [(1, "AssertionError: 'Operation not permitted' not in ''")],
        [(1, "PytestCacheWarning: Read-only file system\n1 failed")],
        [(1, "Could not resolve host\n" + "using the cache\n" * 5)],
        [ASSERTION_RESULT, READ_ONLY_RESULT],
        [READ_ONLY_RESULT, ASSERTION_RESULT],
    ],
)
def test_environment_error_does_not_hide_code_failure(results):
    assert get_trial_status(results) == "failed"
    assert observe_claim(results).outcome == "failed"


@pytest.mark.parametrize(
    ("earlier_result", "expected_outcome"),
    [(ASSERTION_RESULT, "failed"), ((0, ""), "failed"), (READ_ONLY_RESULT, "unknown")],
)
def test_environment_error_does_not_hide_earlier_failure_or_regression(
    earlier_result, expected_outcome
):
    records = []
    run = SimpleNamespace(list_records=lambda _: records, note=records.append)
    for result in (earlier_result, READ_ONLY_RESULT):
        record_evidence(run, [observe_claim([result])], [], has_code_changed=True)
    assert records[-1].outcome == expected_outcome
