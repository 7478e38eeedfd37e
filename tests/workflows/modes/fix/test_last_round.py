import pytest

from tests.workflows.modes.fix.common import FIX


@pytest.mark.slow
def test_fix_does_not_pass_until_fixes_of_last_round_are_reviewed(project):
    project.create_change({"add.py": "value = a - b\n"})
    budgets = ("--budget", "rounds=1", "--budget", "final-reviews=0")

    status = project.run_relook(*FIX, *budgets, "--json", expect=1).json

    assert status["state"] == "not-converged"
    assert len(project.list_calls("fix")) == len(project.list_calls("review")) == 1
    project.run_relook("resume", "--retry", "--budget", "rounds=2", expect=0)
    assert len(project.list_calls("review")) == 2
