"""`relook fix --from` with the run of a review."""

import pytest

from tests.workflows.modes.review.common import REVIEW, WRONG_ADD

pytestmark = pytest.mark.slow

FIX_FROM = ("fix", "--reviewer", "alpha", "--fixer", "beta", "--json", "--from")
GUARD = "    assert a is not None\n"
GUARDED_ADD = WRONG_ADD.replace("    return", f"{GUARD}    return")


def test_fix_from_review_starts_with_fixer_also_for_deleted_code(project):
    project.create_change({"add.py": WRONG_ADD}, base={"add.py": GUARDED_ADD})
    project.write_script(f"""
        def review(task):
            finding = make_finding("add.py", 2, quote={GUARD!r}, consequence="None is accepted")
            findings = [finding] if get_call_number() == 1 else []
            return {{"examined": task["files"], "findings": findings}}

        def verify(task):
            return {{"verdicts": [{{"candidate": "F1", "status": "confirmed_by_reading"}}]}}

        def fix(task):
            write_text("add.py", {GUARDED_ADD!r})
            return {{"summary": "Restored the assertion."}}
    """)
    run_id = project.run_relook(*REVIEW, "--json", expect=1).json["id"]

    project.run_relook(*FIX_FROM, run_id, expect=0)

    assert [call["role"] for call in project.list_calls()] == ["review", "verify", "fix", "review"]
    (finding,) = project.get_report()["findings"]
    assert finding["status"] == "fixed"
    assert finding["removed_from"]["line_start"] == 2


def test_fix_from_review_is_rejected_when_other_branch_is_checked_out(project):
    project.create_change({"add.py": WRONG_ADD})
    run_id = project.run_relook(*REVIEW, "--json", expect=1).json["id"]
    project.run_git("switch", "-q", "main")

    assert "ref-not-checked-out" in project.run_relook(*FIX_FROM, run_id, expect=2).stderr
