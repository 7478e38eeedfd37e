from tests.stored.interruption import interrupt_when_pending
from tests.stored.scenarios.scenario import PANEL_RUN_OPTIONS, Scenario
from tests.stored.steps import RUN, make_command_step
from tests.workflows.modes.panel.common import ADD, PANEL, SOUND, write_panel_script

SCRIPT = """
    def read(task):
        if PROVIDER_NAME == "beta" and os.path.exists(f"{AGENT_DIRECTORY}/signals/block-reader"):
            return {"blocked": "No access"}
        if PROVIDER_NAME == "alpha":
            return find_runnable_bugs(task)
        reply = find_bugs(task)
        reply["findings"].append(make_finding("identity.py", 1, defect_class="false-alarm"))
        reply["findings"].append(make_finding("identity.py", 2, defect_class="undecidable"))
        return reply

    def verify(task):
        verdicts = confirm_bugs(task)["verdicts"]
        for verdict, candidate in zip(verdicts, task["candidates"]):
            verdict["rationale"] = "Traced the call"
            if candidate.get("reproduction"):
                verdict["status"] = "reproduced"
                verdict["test_first"] = "Add 1 and 2"
                verdict["revision"] = {"severity": "blocker", "rationale": "Every sum is wrong"}
                verdict["evidence"] = {
                    "argv": candidate["reproduction"]["argv"],
                    "exit_status": 1,
                    "output": "AssertionError",
                    "shows": "The result is wrong",
                }
            elif (candidate["file"], candidate["line_start"]) == ("identity.py", 2):
                verdict |= {"status": "unresolved", "needs_files": ["caller.py"]}
                verdict["unresolved_reason"] = "needs_a_file_outside_the_scope"
        return {"verdicts": verdicts}

    def find_gaps(task):
        line = 1 if PROVIDER_NAME == "alpha" else 2
        return {"examined": task["files"], "findings": [make_finding("identity.py", line)]}

    def verify_gaps(task):
        verdict = {"status": "gap_confirmed", "test_first": "Pass it None"}
        if task["candidates"][0]["line_start"] == 1:
            verdict = {"status": "gap_refuted", "covered_by": "tests/check.py"}
        return {"verdicts": [{"candidate": "c1", **verdict}]}
"""


def set_up_panel(project):
    project.commit_files(
        {
            "add.py": ADD,
            "either.py": "def both(a, b):\n    return a or b\n",
            "identity.py": SOUND,
            "tests/check.py": "import identity\n",
            "relook.toml": "setup = 'true'\nexclude = ['relook.toml']\n",
        }
    )
    write_panel_script(project, SCRIPT)


def set_up_blocked_reader(project):
    set_up_panel(project)
    project.send_signal("block-reader")


def make_panel_step(*arguments, exit_code=0):
    options = ("--problem", "Find wrong operators.", "--reproductions", "2", *PANEL_RUN_OPTIONS)
    return make_command_step(*PANEL, *options, *arguments, exit_code=exit_code)


SCENARIOS = {
    "panel-pending-setup": Scenario(
        set_up_panel,
        [make_panel_step()],
        interruption=interrupt_when_pending("panel.setup", "panel.read", "panel.audit"),
    ),
    "panel-pending-verification": Scenario(
        set_up_panel,
        [make_panel_step()],
        interruption=interrupt_when_pending("panel.reproduce", "panel.verify-gaps"),
    ),
    "panel-stopped-by-budget": Scenario(
        set_up_blocked_reader,
        [
            make_panel_step(exit_code=1),
            make_command_step("resume", RUN, "--retry", "--budget", "calls=1", exit_code=3),
        ],
        [make_command_step("resume", RUN, "--budget", "calls=50")],
    ),
    "panel-dismissed": Scenario(
        set_up_panel,
        [
            make_panel_step("--fail-on", "major", exit_code=1),
            make_command_step("dismiss", RUN, "D1", "--reason", "It is intended"),
        ],
        [make_command_step("resume", RUN, exit_code=1)],
    ),
}
