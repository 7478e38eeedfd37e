"""`resume --retry` runs a repair's checks again, with no other review or repair."""

import pytest

from tests.workflows.modes.fix.common import ADD
from tests.workflows.modes.gate.common import GATE


@pytest.mark.slow
def test_resume_retry_closes_gate_when_repair_checks_pass_again(project):
    project.create_change({"add.py": ADD})
    marker = project.directory / "service-is-up"
    check = ("--unconfined", "--check", f"grep -q 'a - b' add.py || test -e {marker}")
    command = (*GATE, *check, "--fixer", "beta")
    project.run_relook(*command, expect=1)
    project.run_relook("resume", "--retry", expect=1)
    status = project.get_status()
    assert status["outcome"] == "returned-to-owner"
    marker.touch()
    project.run_relook("resume", "--retry", expect=0)
    assert project.get_status()["outcome"] == "closed"
    assert project.get_status()["spend"] == status["spend"]
    project.run_relook(*command, "--new", expect=0)  # The reservation has the new result.
