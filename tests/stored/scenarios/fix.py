import json

from tests.stored.interruption import Interruption, interrupt_when_pending
from tests.stored.scenarios.scenario import RUN_OPTIONS, Scenario
from tests.stored.steps import RUN, make_command_step, make_commit_step
from tests.workflows.modes.fix.common import ADD, FIX, MULTIPLY, SOUND
from tests.workflows.modes.panel import common as panel

# add.py is parked until the user unparks it. The first fix of multiply.py breaks the check, and
# the second weakens a test. The finding in sound.py is refuted.
TRIAGE_SCRIPT = """
    report_usage(input_tokens=1200, cached_tokens=200, output_tokens=80, cost_usd=0.25)

    def review(task):
        if "kind" in task:
            found = make_finding("sound.py", 1, failure=task["kind"], severity="minor")
            return {"examined": task["files"], "findings": [found]}
        reply = find_bugs(task)
        for found in reply["findings"]:
            found["reproduction"] = {"argv": ["sh", "fail.sh"], "cwd": ".", "expect": "fails"}
        if "sound.py" in task["files"]:
            reply["findings"].append(make_finding("sound.py", 2, defect_class="false-alarm"))
        return reply

    def verify(task):
        verdicts = confirm_bugs(task)["verdicts"]
        return {"verdicts": [verdict | {"rationale": "Traced the call"} for verdict in verdicts]}

    def fix(task):
        if task["findings"][0]["file"] == "multiply.py":
            write_text("required.txt", "x\\n" if task["broke"] else "")
            write_text("test_multiply.py", "")
        elif "Keep the signature" not in PROMPT:
            return {"summary": "This needs a decision."}
        return repair_bugs(task)
"""

# The signal is not archived, so the continuation has no failures.
FAILURE_SCRIPT = """
    if os.path.exists(f"{AGENT_DIRECTORY}/signals/inject-failures"):
        match ROLE, get_call_number():
            case "review", 1:
                sys.exit(1)
            case "review", 2:
                review = lambda task: "This is not JSON."
            case "verify", 1:
                # As `relook cancel` does.
                write_text(os.path.join(os.path.dirname(os.environ["RELOOK_TASK"]), "cancel"), "")
                time.sleep(30)
            case "verify", 2:
                sys.exit(77)
            case "fix", 1:
                report_usage(retry_after=1)
                sys.exit(75)
"""
# The second check is killed once, so its retry runs the first check again.
CHECKS = ("--check", "true", "--check", "if rm ~/kill-check; then kill -KILL $$; fi")


def set_up_triage(project):
    base_files = {
        "required.txt": "x\n",
        "test_multiply.py": "def test_multiply():\n    assert 2 * 3 == 6\n",
        "relook.toml": "setup = 'true'\nexclude = ['generated.py']\n",
        "review.config.json": json.dumps({"intent": {"command": "echo It must log each call."}}),
    }
    files = {"add.py": ADD, "multiply.py": MULTIPLY, "sound.py": SOUND, "generated.py": SOUND}
    project.create_change(files, base_files)
    project.write_script(TRIAGE_SCRIPT)


def set_up_panel(project):
    project.commit_files({"add.py": ADD, "multiply.py": MULTIPLY})
    panel.write_panel_script(project, "read = find_runnable_bugs")


def set_up_failures(project):
    project.create_change({"add.py": ADD})
    project.write_script(FAILURE_SCRIPT)
    project.send_signal("inject-failures")
    (project.directory / "kill-check").touch()


START = make_command_step(
    *FIX, "--broad", "--check", "grep x required.txt", *RUN_OPTIONS, exit_code=3
)
RESUME_TO_QUESTION = make_command_step("resume", RUN, exit_code=3)
UNPARK = make_command_step("unpark", RUN, "--all", "--reason", "Keep the signature", exit_code=3)
DISMISS = make_command_step("dismiss", RUN, "--all", "--reason", "It is intended")

SCENARIOS = {
    "fix-pending-intent": Scenario(
        set_up_triage,
        [START],
        [RESUME_TO_QUESTION, DISMISS],
        interrupt_when_pending("fix.fetch-intent", "fix.audit"),
    ),
    "fix-pending-retry": Scenario(
        set_up_triage,
        [START],
        [RESUME_TO_QUESTION, DISMISS],
        interrupt_when_pending("fix", state="mend"),
    ),
    "fix-waiting": Scenario(set_up_triage, [START], [UNPARK, DISMISS]),
    "fix-pending-publish": Scenario(
        set_up_triage,
        [START, UNPARK, DISMISS],
        interruption=interrupt_when_pending("publish", state="clean"),
    ),
    "fix-from-panel": Scenario(
        set_up_panel,
        [
            make_command_step(*panel.PANEL, "--rundir", "../panel"),
            # The finding in multiply.py loses its verdict, since its line changes.
            make_commit_step({"multiply.py": MULTIPLY.replace("a / b", "float(a / b)")}),
            make_command_step(*FIX, "--from", "../panel", *RUN_OPTIONS),
        ],
        interruption=interrupt_when_pending("verify"),
    ),
    "fix-rate-limited": Scenario(
        set_up_failures,
        [
            make_command_step(*FIX, *CHECKS, "--budget", "retries=5", *RUN_OPTIONS, exit_code=3),
            make_command_step("resume", RUN),
        ],
        interruption=Interruption("EXISTS (SELECT 1 FROM rate_limits)"),
    ),
}
