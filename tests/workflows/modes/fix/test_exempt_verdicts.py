import pytest

from tests.workflows.modes.fix.common import FIX
from tests.workflows.modes.review.common import REVIEW


@pytest.mark.slow
def test_fix_repairs_no_finding_that_verifier_exempts(project):
    source = "".join(f"value{index} = a - b\n" for index in range(3))
    project.create_change({"add.py": f"{source}# A comment.\n"}, base={"add.py": source})
    project.write_script("""
        def verify(task):
            assert "+# A comment." in task["change"]["diffs"]["add.py"]
            pairs = zip(task["candidates"], ["pre_existing", "intended", "harmless"])
            return {"verdicts": [{"candidate": c["id"], "status": status} for c, status in pairs]}
    """)

    project.run_relook(*FIX, expect=0)

    statuses = [finding["status"] for finding in project.get_report()["findings"]]
    assert statuses == ["not introduced", "intended", "harmless"]
    assert not project.list_calls("fix")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "exit_code", "expected_status"),
    [(FIX, 3, "parked"), (REVIEW, 1, "unresolved")],
    ids=["fix", "review"],
)
def test_run_does_not_pass_when_blocker_is_intended(project, command, exit_code, expected_status):
    project.create_change({"add.py": "value = a - b\n"})
    project.write_script("""
        def review(task):
            finding = {
                "file": "add.py", "line_start": 1, "line_end": 1, "quote": "value = a - b",
                "severity": "blocker", "consequence": "Data is lost", "failure": "Any call",
            }
            return {"findings": [finding], "examined": ["add.py"]}

        def verify(task):
            return {"verdicts": [{"candidate": task["candidates"][0]["id"], "status": "intended"}]}
    """)

    project.run_relook(*command, expect=exit_code)

    (finding,) = project.get_report()["findings"]
    assert finding["status"] == expected_status
