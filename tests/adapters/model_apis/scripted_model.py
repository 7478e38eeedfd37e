"""A mock model that can play every role of every mode, on a project with one wrong operator."""

import json
from pathlib import Path

from tests.adapters.agent_clis.mock_model import MockResponse
from tests.workflows.modes.ultimate import replies

BROKEN_SOURCE = "def add(a, b):\n    return a - b\n"
CHECK = "grep -q 'a + b' add.py"
FINDING = frozendict(
    file="add.py",
    line_start=2,
    line_end=2,
    quote="return a - b",
    severity="major",
    consequence="Sums are wrong",
    failure="add(1, 1) gives 0",
    direction="Add them",
    defect_class="wrong-operator",
    reproduction=None,
)
READ_CALL = MockResponse(tool_name="read_file", tool_input={"path": "add.py"})
EDIT_CALL = MockResponse(
    tool_name="replace_text",
    tool_input={"path": "add.py", "old_text": "a - b", "new_text": "a + b"},
)


def build_reply(**fields):
    return MockResponse(text=json.dumps({"blocked": None, **fields}))


def build_command_call(command):
    return MockResponse(tool_name="run_command", tool_input={"command": command})


def parse_attempt_key(request):
    """Return the role and the attempt's directory, which `worker_server` put in the key."""
    role, _, directory = request.key.partition(":")
    return role, Path(directory)


def respond_by_role(request):
    return request.select_response(build_script(request))


def build_script(request):
    """Return the responses of the conversation of `request`. The last one is the reply."""
    role, directory = parse_attempt_key(request)
    task = json.loads((directory / "task.json").read_text())
    match role:
        case "review" | "read":
            findings = [dict(FINDING)] if "2\t    return a - b" in request.text else []
            return [READ_CALL, build_reply(examined=task["files"], findings=findings)]
        case "verify":
            status = "confirmed_by_reading"
            verdicts = [{"candidate": item["id"], "status": status} for item in task["candidates"]]
            return [READ_CALL, build_reply(verdicts=verdicts)]
        case "fix" | "build":
            return [EDIT_CALL, build_reply(summary="Corrected the operator.")]
        case "run":  # It always claims success, so only the event stream shows a failure.
            return [build_command_call(task["command"]), build_reply(exit_code=0)]
        case "audit":
            return [READ_CALL, build_reply(**replies.make_audit_reply(task))]
        case "implement":
            return [EDIT_CALL, build_reply(**replies.make_implement_reply(task))]
    return [build_reply(**_build_direct_reply(role, task))]


def _build_direct_reply(role, task):
    match role:
        case "intake":
            return {
                "objective": "It adds",
                "tier": "low",
                "rationale": "Small",
                "user_facing": False,
            }
        case "evals":
            return {"evals": [{"id": "sum", "command": CHECK}]}
        case "probe":
            return {"build": {"answer": "unknown"}, "tests": {"answer": "unknown"}}
        case "cluster":
            return {"clusters": [{"members": [item["id"] for item in task["candidates"]]}]}
        case "write-up":
            text = {"tier": "operators", "what_goes_wrong": "It subtracts.", "fix": "Add."}
            return {"defects": [{"defect": item["id"], **text} for item in task["defects"]]}
        case "plan":
            return replies.make_plan_reply(task, replies.make_step(files=["add.py"], check=CHECK))
    return {"frame": replies.make_frame_reply, "pride": replies.make_pride_reply}[role](task)
