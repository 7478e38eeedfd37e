"""Tests `relook ultimate` with real processes, git and SQLite."""

import json
import re
import subprocess
import sys
from pathlib import Path

import iniconfig
import pytest

from relook.adapters.providers.registry import AGENT_PROVIDERS
from tests.workflows.modes.ultimate.common import (
    ULTIMATE,
    ULTIMATE_WITH_CHECK,
    list_call_labels,
    read_run_file,
    set_up_project,
)
from tests.workflows.modes.ultimate.replies import CHECK

pytestmark = pytest.mark.slow

BUDGET_CAPS = {"audits": 2, "tweaks": 2, "reviews": 1, "rebuilds": 1, "dispatch-retries": 1}
PROBE_SCRIPT = """
from iniconfig import IniConfig

config = IniConfig("x.ini", data="[a]\\nkey = 1\\n")
assert config.as_dict() == {"a": {"key": "1"}}
"""
FEATURE_SCRIPT = """
    CHECK = "python probe.py"
    FILE, NEXT_METHOD = "iniconfig/__init__.py", "    def __contains__(self, arg"
    METHOD = "    def as_dict(self):\\n        return self.sections\\n\\n"

    def plan(task):
        return make_plan_reply(task, make_step(files=[FILE]))

    def audit(task):
        if get_call_number() == 1:
            return make_audit_reply(task, "REVISE", "revisit")
        return make_audit_reply(task)

    def adjudicate(task):
        copy = make_decision(chosen="Return a copy", reverses="D1")
        return {"dispositions": make_dispositions(task), "decisions": [copy]}

    def implement(task):
        write_text(FILE, read_text(FILE).replace(NEXT_METHOD, METHOD + NEXT_METHOD))
        return make_implement_reply(task)

    def review(task):
        line = read_text(FILE).split("\\n").index("        return self.sections") + 1
        return make_review_reply(task, verdict="FIX-FIRST", findings=[make_finding(FILE, line)])

    def tweak(task):
        copy = "return {name: dict(keys) for name, keys in self.sections.items()}\\n"
        write_text(FILE, read_text(FILE).replace("return self.sections\\n", copy))
        return make_tweak_reply(task)
"""


def test_ultimate_adds_feature_to_real_package(project):
    sources = Path(iniconfig.__file__).parent.glob("*.py")
    package = {f"iniconfig/{file.name}": file.read_text() for file in sources}
    set_up_project(project, FEATURE_SCRIPT, package | {"probe.py": PROBE_SCRIPT})
    checkout, command = project.snapshot_checkout(), (*ULTIMATE, "--check", "python probe.py")

    result = project.run_relook(*command, expect=0)

    assert " ".join(list_call_labels(project)) == (
        "frame:alpha plan:alpha audit:beta adjudicate:alpha audit:beta pride:alpha"
        " implement:alpha review:beta tweak:alpha"
    )
    assert result.stderr.index("cost: 2 reviewer calls") < result.stderr.index("-> frame")
    assert project.snapshot_checkout() == checkout
    (review_task,) = (call["task"] for call in project.list_calls("review"))
    assert review_task["plan"]["decisions"][-1]["chosen"] == "Return a copy"
    assert "+    def as_dict" in review_task["diff"]

    report = project.get_report()
    assert report["outcome"] == "SHIP"
    assert [finding["status"] for finding in report["findings"]] == ["fixed"]
    assert report["unread"] == {"iniconfig/__init__.py": "edited since its last review"}
    assert "Not reviewed in their current form: iniconfig/__init__.py." in result.stdout
    assert (report["ledger"]["consensus"], report["ledger"]["fallbacks"]) == (1, 0)
    author, reviewer = project.run_relook("stats", "--json").json["models"]
    assert reviewer["findings_confirmed"] == reviewer["findings_judged"] > 0
    assert author["findings_judged"] == 0
    assert len(re.findall("^## ", read_run_file(project, "report.md"), re.MULTILINE)) == 8
    assert "D1: A function" in read_run_file(project, "plan.md")
    assert "D1:" not in read_run_file(project, "plan.final.md")
    assert re.findall(r"## (D\d)", read_run_file(project, "decisions.md")) == ["D1", "D2"]
    assert "Pass 2: tweak" in read_run_file(project, "implementation.md")
    reviews = ("plan-review.r1", "plan-review.r2", "impl-review")
    verdicts = [json.loads(read_run_file(project, f"{name}.json"))["verdict"] for name in reviews]
    assert verdicts == ["REVISE", "SOUND", "FIX-FIRST"]

    calls = project.list_calls()
    assert project.run_relook(*command, "--json", expect=0).json["id"] == report["id"]
    assert project.list_calls() == calls
    project.run_git("switch", "-q", report["branch"])
    subprocess.run([sys.executable, "probe.py"], cwd=project.root, check=True)


def test_summary_reports_drift_when_checkout_has_other_changes(project):
    set_up_project(project)
    project.write_files({"later.py": "pass\n"})
    assert "Your checkout differs" in project.run_relook(*ULTIMATE, expect=0).stdout


def test_ultimate_downgrades_unobserved_claim_and_protects_unconfirmed_defect(project):
    set_up_project(
        project,
        """
        def implement(task):
            write_text("greet.py", "word = 'hello'\\nmark = '!'\\n")
            claim = {"claim": "It works", "command": "make e2e", "grade": "verified end-to-end"}
            return make_implement_reply(task, claims=[claim])

        def review(task):
            findings = [make_finding("greet.py", 1), make_finding("greet.py", 2)]
            return make_review_reply(task, findings=findings)

        def tweak(task):
            mark = "?!"[get_call_number() - 1]
            write_text("greet.py", "word = 'hello there'\\nmark = '%s'\\n" % mark)
            dispositions = [make_dispositions(task)[0], make_dispositions(task, "unconfirmed")[1]]
            return make_tweak_reply(task, dispositions=dispositions)
        """,
    )

    result = project.run_relook(*ULTIMATE_WITH_CHECK, "--json", expect=0).json

    assert (result["outcome"], result["notes"]) == (
        "SHIP-WITH-NOTES",
        ["unconfirmed: F2", "not run: C2"],
    )
    assert "| make e2e | verified end-to-end | not run |" in read_run_file(project, "report.md")
    assert "F2 is not accepted" in project.list_calls("tweak")[1]["task"]["complaint"]
    assert (
        project.run_git("show", f"{result['branch']}:greet.py")
        == "word = 'hello there'\nmark = '!'"
    )


def test_check_script_edit_prevents_ship_when_plan_lists_script(project):
    script = """
        def plan(task):
            return make_plan_reply(task, make_step(files=["check.sh"], check="sh ./check.sh"))

        def implement(task):
            write_text("check.sh", "exit 0")
            return make_implement_reply(task)
    """
    set_up_project(project, script, {"check.sh": "grep -q goodbye greet.py"})

    result = project.run_relook(*ULTIMATE, "--check", "sh ./check.sh", "--json", expect=1).json

    assert result["outcome"] == "FIX-FIRST"
    assert "check.sh" in result["must_fix"][0]
    assert result["notes"] == ["the work edits a file that a check runs: check.sh"]


def test_author_self_audits_when_reviewer_is_absent(project):
    set_up_project(project)
    project.write_config(
        "".join(f"[providers.{cli}]\nenv.PATH = '/nowhere'\n" for cli in AGENT_PROVIDERS)
    )

    result = project.run_relook(
        "ultimate", "Greet", "--author", "alpha", "--check", CHECK, expect=0
    )

    assert "degraded: the reviewer is absent (codex: codex is not installed" in result.stderr
    assert "cross-model review: blocked" in read_run_file(project, "report.md")
    assert {"audit:alpha", "review:alpha"} < set(list_call_labels(project))
    report = project.get_report()
    assert report["outcome"] == "SHIP-WITH-NOTES"
    assert report["ledger"]["fallbacks"] == 2
    assert report["ledger"]["panelists"][1]["status"] == "absent"
    assert (
        json.loads(read_run_file(project, "self-audit.plan-review.r1.json"))["verdict"] == "SOUND"
    )


def test_reviewer_is_retried_once_and_only_after_transient_failure(project):
    set_up_project(
        project,
        """
        def audit(task):
            return sys.exit(1) if PROVIDER_NAME == "beta" else make_audit_reply(task)

        def review(task):
            return sys.exit(77) if PROVIDER_NAME == "beta" else make_review_reply(task)
        """,
    )

    result = project.run_relook(
        *ULTIMATE_WITH_CHECK, "--budget", "retries=5", "--json", expect=0
    ).json

    reviewer_calls = [label for label in list_call_labels(project) if "beta" in label]
    assert reviewer_calls == ["audit:beta", "audit:beta", "review:beta"]
    assert (result["outcome"], result["cross_model_review"]) == ("SHIP-WITH-NOTES", "blocked")


def test_ultimate_waits_for_rate_limit_and_for_hazard_approval(project):
    set_up_project(
        project,
        """
        def plan(task):
            return make_plan_reply(task, make_step(hazard="It deletes the cache"))

        def audit(task):
            report_usage(retry_after=0)
            return sys.exit(75) if get_call_number() == 1 else make_audit_reply(task)
        """,
    )

    waiting_result = project.run_relook(
        *ULTIMATE_WITH_CHECK, "--budget", "dispatch-retries=0", expect=3
    )

    assert "It deletes the cache" in waiting_result.stdout
    assert not project.list_calls("implement")
    assert "Plan, as locked" in read_run_file(project, "plan.final.md")
    assert project.run_relook("approve", "--json", expect=0).json["outcome"] == "SHIP"


def test_ultimate_exits_with_1_when_check_fails(project):
    set_up_project(project, "tweak = make_tweak_reply")

    result = project.run_relook(*ULTIMATE, "--check", "test -f absent.py", expect=1)

    assert "FIX-FIRST, because: `test -f absent.py` fails" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "expected_code", "expected_value"),
    [
        (("--reviewer", "alpha"), "same-model-family", "acme"),
        (("--reviewer", "nameless"), "unknown-model-family", "nameless"),
        (("--author", "ruff"), "provider-not-agent", "ruff"),
        *(
            (("--budget", f"{name}={cap + 1}"), "budget-above-cap", f"cap of {cap}")
            for name, cap in BUDGET_CAPS.items()
        ),
    ],
)
def test_ultimate_rejects_invalid_options(project, arguments, expected_code, expected_value):
    set_up_project(project)
    project.write_config("[providers.nameless]\ncommand = ['true']")

    result = project.run_relook(*ULTIMATE, *arguments, expect=2)

    assert result.error_code == expected_code
    assert expected_value in result.stderr
    assert not project.list_calls()


@pytest.mark.slow
def test_check_script_edit_is_only_noted_when_original_script_passes_too(project):
    script = """
        def implement(task):
            write_text("greet.py", "")
            write_text("check.sh", "test -f greet.py && test -f check.sh")
            return make_implement_reply(task)
    """
    set_up_project(project, script, {"check.sh": "test -f greet.py"})

    result = project.run_relook(*ULTIMATE, "--check", "sh check.sh", "--json", expect=0).json

    assert result["outcome"] == "SHIP-WITH-NOTES"


@pytest.mark.slow
def test_ultimate_audits_large_deviation_before_building_on_it(project):
    script = """
        finish_build = implement

        def implement(task):
            if task["was_paused"]:
                return finish_build(task)
            assert task["may_pause"]
            write_text("names.txt", "world\\n")
            return make_implement_reply(task, "pending", deviations=[make_decision(large=True)])
    """
    set_up_project(project, script)
    project.run_relook(*ULTIMATE_WITH_CHECK, expect=0)

    expected_labels = ["implement:alpha", "audit:beta", "implement:alpha", "review:beta"]
    assert list_call_labels(project)[-4:] == expected_labels
    assert project.get_report()["outcome"] == "SHIP"
    branch = project.get_status()["branch"]
    changed_paths = project.run_git("diff", "--name-only", "main", branch).split()
    assert changed_paths == ["greet.py", "names.txt"]
