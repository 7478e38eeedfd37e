from tests.stored.interruption import interrupt_when_pending
from tests.stored.scenarios.scenario import APPROVE, RUN_OPTIONS, Scenario
from tests.stored.steps import RUN, make_command_step
from tests.workflows.modes.loop.common import LOOP_COMMAND, PROJECT_FILES, prepare_project

# Round 1 disputes a defective grader. Rounds 1 to 3 each add a defect of one class, which leads
# to a new approach and a learned rule. The first-time user reports a bug, which round 5 fixes.
SCRIPT = """
    def intake(task):
        decision = {"kind": "product", "question": "Floats too?", "choice": "Yes."}
        return {"objective": "add() adds", "tier": "medium", "rationale": "Sums are wrong",
                "user_facing": True, "decisions": [decision]}

    def evals(task):
        write_text("evals/sum.sh", "grep -q 'a + b' sum.py\\n")
        command = {"id": "sum", "description": "It adds", "command": "sh evals/sum.sh"}
        return {"evals": [command, {"id": "clear", "rubric": "The code adds"}]}

    def build(task):
        repair_bugs(task)
        if task["round"] <= 3:
            write_text(f"step{task['round']}.py", f"value{task['round']} = a / b\\n")
        if task["bugs"]:
            write_text("usage.txt", "Call add().\\n")
        if task["round"] > 1:
            return {"summary": f"Fixed the findings before round {task['round']}."}
        return fix_operator() | {
            "disputes": [{"eval": "sum", "why": "It reads the wrong file"}],
            "decisions": [{"kind": "architecture", "question": "One module?", "choice": "No."}],
        }

    def regrade(task):
        write_text("evals/sum.sh", "grep -q 'a + b' add.py\\n")
        return {"defective": True, "summary": "It named the wrong file."}

    def reconsider(task):
        return {"why_it_failed": "Each fix adds a division", "approach": "Add no more files"}

    def newcomer(task):
        bug = {"name": "No usage", "steps": "List the files", "expected": "Some", "actual": "None"}
        bugs = [] if os.path.exists("usage.txt") else [bug]
        return {"path": "Added 1 and 2", "friction": ["No example"], "bugs": bugs}
"""


def set_up_loop(project):
    prepare_project(project, SCRIPT, PROJECT_FILES | {"relook.toml": "setup = 'true'\n"})


def create_autonomous_scenario(*job_types):
    start = make_command_step(*LOOP_COMMAND, "--autonomous", *RUN_OPTIONS)
    return Scenario(set_up_loop, [start], interruption=interrupt_when_pending(*job_types))


START = make_command_step(*LOOP_COMMAND, *RUN_OPTIONS, exit_code=3)
REJECT = make_command_step("reject", RUN, "--reason", "Cover negative numbers", exit_code=3)
APPROVE_TO_NEXT_QUESTION = make_command_step("approve", RUN, exit_code=3)
# The questions are: the evals, the builder's decision, the grader repair and the learned rules.
APPROVALS = [*[APPROVE_TO_NEXT_QUESTION] * 3, APPROVE]

SCENARIOS = {
    "loop-waiting-evals": Scenario(set_up_loop, [START, REJECT], APPROVALS),
    "loop-waiting-grader": Scenario(set_up_loop, [START, *APPROVALS[:2]], APPROVALS[2:]),
    "loop-waiting-rules": Scenario(set_up_loop, [START, REJECT, *APPROVALS[:3]], APPROVALS[3:]),
    "loop-pending-trials": create_autonomous_scenario("loop.run", "loop.judge"),
    "loop-pending-reconsider": create_autonomous_scenario("loop.reconsider"),
    "loop-pending-first-use": create_autonomous_scenario("loop.usability-test"),
    "loop-passed": Scenario(set_up_loop, [START, *APPROVALS]),
}
