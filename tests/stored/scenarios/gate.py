import json

from tests.stored.interruption import interrupt_when_pending
from tests.stored.scenarios.scenario import RUN_OPTIONS, Scenario
from tests.stored.steps import RUN, make_command_step, make_commit_step
from tests.workflows.modes.gate.common import BROKEN, GATE, SOUND

PREVIEW = {
    "schema_version": "1",
    "mode": "range",
    "reviewable_files": [{"path": "add.py", "status": "added", "insertions": 2, "deletions": 0}],
    "excluded_files": [{"path": "notes.md", "exclude_reason": "markdown"}],
}
RULES = {"groups": [{"group_id": 1, "pattern": "*.py", "files": ["add.py"], "rule": "Operators"}]}
ASSIST_SCRIPT = (
    f"if [ $2 = preview ]; then echo '{json.dumps(PREVIEW)}'; else echo '{json.dumps(RULES)}'; fi"
)
PACKET = {
    "standards": ["IEEE 754"],
    "focus": "overflow",
    "coverage_assist": {"command": ["sh", "-c", ASSIST_SCRIPT, "assist"], "exclude": ["*.lock"]},
}

REVIEW_SCRIPT = """
    def review(task):
        reproduction = {"argv": ["python3", "add.py"], "cwd": ".", "expect": "fails"}
        findings = [
            make_finding("add.py", 2, write_set=["notes.md"], reproduction=reproduction),
            make_finding("add.py", 1, severity="minor", defect_class="naming"),
            make_finding("old.py", 2, introduced=False),
        ]
        return {"examined": task["files"], "findings": findings}
"""
PARTIAL_REVIEW_SCRIPT = """
    def review(task):
        reply = find_bugs(task)
        reply["findings"] += [] if "add.py" in task["files"] else [{"file": "part1.py"}]
        return reply
"""


def set_up_packet(project):
    base_files = {"old.py": "def subtract(a, b):\n    return b - a\n"}
    base_files["packet.json"] = json.dumps(PACKET)
    project.create_change({"add.py": BROKEN, "notes.md": "Notes\n"}, base_files)
    project.write_script(REVIEW_SCRIPT)
    test_receipt = {
        "issuer": "ci",
        "candidate_revision": project.run_git("rev-parse", "HEAD"),
        "verdict": "PASS",
        "commands": [{"id": "unit", "command": "pytest", "result": "PASS", "evidence": "9 passed"}],
    }
    (project.directory / "tests.json").write_text(json.dumps(test_receipt))


def set_up_partial_review(project):
    large_files = {f"part{index}.py": "# filler\n" * 1200 for index in range(2)}
    project.create_change(large_files | {"add.py": BROKEN})
    project.write_script(PARTIAL_REVIEW_SCRIPT)


def make_gate_step(*arguments, exit_code=0):
    options = ("--packet", "packet.json", "--plan", "Add two numbers.")
    return make_command_step(*GATE, *options, *arguments, exit_code=exit_code)


REVIEW_ELSEWHERE = make_gate_step(exit_code=3)
REVIEW = make_gate_step("--test-receipt", "../tests.json", *RUN_OPTIONS, exit_code=3)
AMEND = make_command_step("amend", "--reason", "The scope grew")
COMMIT_REPAIR = make_commit_step({"add.py": SOUND})
CLOSE = make_gate_step(*RUN_OPTIONS)

# A continuation without `--rundir` cannot find the run, so it reads refs/relook/gate/* alone.
SCENARIOS = {
    "gate-pending-assist": Scenario(
        set_up_packet,
        [make_gate_step("--fixer", "beta", *RUN_OPTIONS)],
        interruption=interrupt_when_pending("gate.assist"),
    ),
    "gate-waiting-amended": Scenario(
        set_up_packet, [REVIEW_ELSEWHERE, AMEND, REVIEW], [COMMIT_REPAIR, CLOSE]
    ),
    "gate-pending-closure": Scenario(
        set_up_packet,
        [REVIEW, COMMIT_REPAIR, CLOSE],
        interruption=interrupt_when_pending("gate.validate-repair"),
    ),
    "gate-closed-by-user": Scenario(
        set_up_packet, [REVIEW_ELSEWHERE, AMEND, REVIEW, COMMIT_REPAIR, CLOSE], [make_gate_step()]
    ),
    "gate-inherited-turn": Scenario(
        set_up_packet,
        [REVIEW_ELSEWHERE, make_gate_step("--fixer", "beta", *RUN_OPTIONS)],
        interruption=interrupt_when_pending("gate.fix"),
    ),
    "gate-partial-review": Scenario(
        set_up_partial_review,
        [make_command_step(*GATE, "--budget", "retries=0", *RUN_OPTIONS, exit_code=1)],
        [make_command_step("resume", RUN, exit_code=1), make_command_step(*GATE, exit_code=1)],
    ),
}
