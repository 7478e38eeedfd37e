import pytest

from tests.workflows.modes.fix.common import ADD, FIX, get_finding_statuses

RUFF_FIX = ("fix", "--reviewer", "ruff", "--fixer", "ruff")


def test_ruff_blocks_only_on_violation_that_change_causes(project):
    """Removing the import breaks a line that the change leaves alone."""
    body = "def old():\n    return undefined_name\n" + "x = 1\n" * 20 + "print(os.sep)\n"
    project.create_change({"a.py": None, "b.py": body}, {"a.py": "import os\n" + body})
    project.run_relook(*RUFF_FIX, expect=3)
    statuses = {item["line_start"]: item["status"] for item in project.get_report()["findings"]}
    assert statuses == {2: "not introduced", 23: "parked"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("base", "expected_status"), [({"add.py": ADD}, "not introduced"), ({}, "fixed")]
)
def test_fix_accepts_preexisting_claim_only_for_old_code(project, base, expected_status):
    project.create_change({"add.py": ADD + "x = 1\n"}, base)
    project.write_script("""
        def review(task):
            reply = find_bugs(task)
            reply["findings"] = [item | {"introduced": False} for item in reply["findings"]]
            return reply
    """)
    project.run_relook(*FIX, expect=0)
    assert get_finding_statuses(project) == {"F1": expected_status}
