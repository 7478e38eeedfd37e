"""The findings of a rejected reply reach the report, whatever the retries do."""

import pytest

from relook.adapters.providers.replies import parse_partial_reply
from relook.workflows.modes.loop.usability import RunUsabilityTest
from relook.workflows.modes.ultimate.plan_audit_job import AuditPlan
from tests.workflows.modes.fix.common import ADD, FIX, get_finding_statuses
from tests.workflows.modes.gate.common import GATE


@pytest.mark.parametrize(
    "retry",
    [
        "return reply | {'findings': []}",
        pytest.param("return reply", marks=pytest.mark.slow),
        pytest.param("return {'findings': 'none'}", marks=pytest.mark.slow),
    ],
)
def test_finding_of_rejected_reply_is_fixed_once(project, retry):
    project.create_change({"add.py": ADD})
    project.write_script(f"""
        def review(task):
            reply = find_bugs(task)
            if reply["findings"] and task["complaint"]:
                {retry}
            for finding in list(reply["findings"]):
                reply["findings"].append(finding | {{"file": "missing.py"}})
                finding["severity"] = "unheard-of"
            return reply
    """)
    project.run_relook(*FIX, expect=0)
    assert get_finding_statuses(project) == {"F1": "fixed"}


MALFORMED_REPLY = """{"findings": [{"file": "add.py", "line_start": 2, "quote": "a " - b",
    "severity": "blocker", "consequence": "Sums are wrong"}, {"file": "add.py", "line_start": 1},
    {"consequence": "Data is"""


def test_parse_partial_reply_salvages_intact_fields_and_later_findings():
    first, second, third = parse_partial_reply(MALFORMED_REPLY)["findings"]
    assert (first["file"], first["line_start"], first["severity"]) == ("add.py", 2, "blocker")
    assert second == {"file": "add.py", "line_start": 1}
    assert third == {"malformed_text": '{"consequence": "Data is'}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("retry_findings", "expected_lines"), [("[]", [1, 2]), ("reply['findings']", [2])]
)
def test_malformed_finding_prevents_pass_unless_repeated(project, retry_findings, expected_lines):
    project.create_change({"add.py": ADD})
    project.write_script(f"""
        def review(task):
            if not task["complaint"]:
                print({MALFORMED_REPLY!r})
                raise SystemExit(0)
            reply = find_bugs(task)
            return reply | {{"findings": {retry_findings}}}
    """)
    project.run_relook(*GATE, "--check", "true", expect=3)
    findings = project.get_report()["findings"]
    assert sorted(finding["line_start"] for finding in findings) == expected_lines
    assert any("Data is" in finding["failure"] for finding in findings) == (retry_findings == "[]")


@pytest.mark.parametrize(
    ("job_type", "key", "field_name"),
    [(AuditPlan, "findings", "text"), (RunUsabilityTest, "bugs", "steps")],
)
def test_merge_items_keeps_malformed_item_when_retry_omits_it(job_type, key, field_name):
    earlier_items = parse_partial_reply(f'{{"{key}": [{{"{field_name}": "It crash')[key]
    job = job_type.model_construct()
    (item,) = job.merge_items(None, None, key, [], earlier_items)
    assert "It crash" in item[field_name]
    assert job.merge_items(None, None, key, [item], earlier_items) == [item]


@pytest.mark.slow
def test_report_shows_malformed_finding_when_every_reply_is_malformed(project):
    project.create_change({"add.py": ADD})
    project.write_script(f"def review(task): print({MALFORMED_REPLY!r}); raise SystemExit(0)")
    project.run_relook(*FIX, "--budget", "retries=0", expect=1)
    assert "Data is" in project.get_report()["unread"]["add.py"]
