from tests.stored.interruption import interrupt_when_pending
from tests.stored.scenarios.scenario import APPROVE, RUN_OPTIONS, Scenario
from tests.stored.steps import RUN, make_command_step
from tests.workflows.modes.ultimate.common import ULTIMATE_WITH_CHECK, set_up_project

SCRIPT = """
    def plan(task):
        return make_plan_reply(task, make_step(hazard="It deletes the cache"))

    def audit(task):
        if "D1" in task["to_grade"]:
            return make_audit_reply(task, "REVISE", "revisit")
        return make_audit_reply(task)

    def adjudicate(task):
        reversal = make_decision(chosen="A constant", reverses="D1")
        return {"dispositions": make_dispositions(task), "decisions": [reversal]}

    def implement(task):
        write_text("greet.py", "word = 'hello'\\nmark = '!'\\n")
        claim = {"claim": "It works", "command": "make e2e", "grade": "verified end-to-end"}
        deviation = make_decision(chosen="Two constants", large=False)
        return make_implement_reply(task, claims=[claim], deviations=[deviation])

    def review(task):
        findings = [make_finding("greet.py", 1), make_finding("greet.py", 2)]
        summary = "Two defects"
        return make_review_reply(task, verdict="FIX-FIRST", summary=summary, findings=findings)

    def tweak(task):
        write_text("greet.py", "word = 'hello there'\\nmark = '!'\\n")
        dispositions = [make_dispositions(task)[0], make_dispositions(task, "unconfirmed")[1]]
        applied_ids = [task["findings"][0]["id"]]
        return make_tweak_reply(task, dispositions=dispositions, applied=applied_ids)
"""
FAILING_REVIEWER_SCRIPT = """
    if PROVIDER_NAME == "beta":
        sys.exit(1)
"""


def set_up_ultimate(project):
    set_up_project(project, SCRIPT)


def set_up_failing_reviewer(project):
    set_up_project(project, SCRIPT + FAILING_REVIEWER_SCRIPT)


START = make_command_step(*ULTIMATE_WITH_CHECK, *RUN_OPTIONS, exit_code=3)

SCENARIOS = {
    "ultimate-pending-adjudication": Scenario(
        set_up_ultimate,
        [START],
        [make_command_step("resume", RUN, exit_code=3), APPROVE],
        interrupt_when_pending("ultimate.adjudicate"),
    ),
    "ultimate-waiting": Scenario(set_up_ultimate, [START], [APPROVE]),
    "ultimate-pending-review": Scenario(
        set_up_ultimate, [START, APPROVE], interruption=interrupt_when_pending("ultimate.review")
    ),
    "ultimate-pending-tweak": Scenario(
        set_up_ultimate, [START, APPROVE], interruption=interrupt_when_pending("ultimate.tweak")
    ),
    "ultimate-self-audited": Scenario(set_up_failing_reviewer, [START, APPROVE]),
}
