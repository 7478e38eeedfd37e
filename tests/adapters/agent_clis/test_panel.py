"""End-to-end tests of `relook panel` with real CLIs, in `adapter.json` and built-in slots."""

import json
import re
from pathlib import Path

import pytest

from tests.adapters.agent_clis import mock_responses as responses
from tests.adapters.agent_clis.environment import write_files
from tests.adapters.agent_clis.mock_model import MockResponse

pytestmark = pytest.mark.agents

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "workflows/modes/panel/examples"
SOURCE_PATH = "shop/refunds/pay.py"
COMMAND = f"python3 {SOURCE_PATH}"
FINDING = {
    "file": SOURCE_PATH,
    "line_start": 1,
    "line_end": 1,
    "quote": "print('paid ' * 2)",
    "severity": "blocker",
    "consequence": "A refund is paid twice",
    "failure": "Any refund",
    "direction": "Pay once",
    "defect_class": "double-payment",
    "fix_size": "1 line",
    "introduced": None,
    "reproduction": {"argv": COMMAND.split(), "cwd": ".", "expect": "paid paid"},
}
EVIDENCE = {
    "argv": COMMAND.split(),
    "cwd": ".",
    "exit_status": 0,
    "output": "invented",
    "shows": "Twice",
}
VERDICT = {"candidate": "c1", "status": "reproduced", "rationale": "", "evidence": EVIDENCE}
VERDICT |= dict.fromkeys(["revision", "test_first", "unresolved_reason", "needs_files"])
VERDICT["reproducer"] = None
DEFECT_DESCRIPTION = {
    "defect": "D1",
    "tier": "",
    "what_goes_wrong": "",
    "fix": "",
    "cross_references": [],
}


def build_script(request, build_reply):
    """Return the responses for the role that the prompt of `request` identifies."""
    text = request.text
    shell_call = responses.build_shell_call(request.cli, COMMAND)
    if "Someone claims" in text:
        return [shell_call, build_reply({"verdicts": [VERDICT]})]
    if "whether it builds" in text:
        probe_result = {"answer": "yes", "evidence": EVIDENCE}
        return [shell_call, build_reply({"build": probe_result, "tests": probe_result})]
    if "Explain each of the defects" in text:
        return [build_reply({"defects": [DEFECT_DESCRIPTION]})]
    files = [SOURCE_PATH, "docs/refunds.md"]
    return [build_reply({"examined": files, "findings": [FINDING] if SOURCE_PATH in text else []})]


def run_panel(environment, *arguments):
    """Run the panel, assert that both slots reproduced the defect, and return the report."""
    write_files(
        environment.checkout,
        {SOURCE_PATH: "print('paid ' * 2)\n", "docs/refunds.md": "Pay once.\n"},
    )
    write_files(environment.checkout, {"vendor/lib.py": ""})
    result = environment.run_relook("panel", *arguments, "--go", "--json", "--budget", "retries=0")
    print(result.stderr)
    assert result.returncode == 0
    summary = json.loads(result.stdout)
    assert not any(
        str(environment.checkout) in json.dumps(request.body)
        for request in environment.model.requests
    )
    assert [(item["status"], item["axis_a"]) for item in summary["clusters"]] == [
        ("established", "both")
    ]
    assert {
        (item["verified_by"], item["status"], item["basis"]) for item in summary["candidates"]
    } == {
        ("A", "reproduced", "run"),
        ("B", "reproduced", "run"),
    }
    assert all("paid paid" in item["evidence"]["output"] for item in summary["candidates"])
    return Path(summary["rundir"], "report.md").read_text()


def test_panel_runs_example_job_and_adapter_files(environment, tmp_path):
    def respond_to_request(request):
        if request.tool_call_count == 0:
            payload_path = re.search(r"Read (\S+/payload\.md)", request.text)[1]
            return responses.build_read_call(request.cli, payload_path)
        script = build_script(request, lambda value: MockResponse(text=json.dumps(value)))
        return script[min(request.tool_call_count, len(script)) - 1]

    environment.model.responder = respond_to_request
    job_path = tmp_path / "job.json"
    job_path.write_text(
        (EXAMPLES_DIRECTORY / "job.json")
        .read_text()
        .replace("/srv/shop", str(environment.checkout))
    )

    report = run_panel(
        environment, "--job", job_path, "--adapter", EXAMPLES_DIRECTORY / "adapter.json"
    )

    assert "Does the tree build? yes" in report
    assert "Headless Claude Code | plan mode | edits and shell, unsandboxed" in report


def test_panel_selects_two_preferred_agents_when_no_adapter_file_is_given(environment):
    def respond_to_request(request):
        script = build_script(
            request, lambda value: responses.build_reply(request.cli, value | {"blocked": None})
        )
        return request.select_response(script)

    environment.model.responder = respond_to_request

    report = run_panel(environment, "shop")

    assert re.findall(r"^\| [AB] \| (\w+)", report, re.M) == ["claude", "codex"]


@pytest.mark.parametrize("reads_remainder", [False, True])
def test_panel_counts_file_as_read_only_when_truncated_read_is_continued(
    environment, reads_remainder
):
    source = "".join(f"value_{index} = '{'some text ' * 7}'\n" for index in range(1500))
    write_files(environment.checkout, {"large.py": source})
    remainder_call = MockResponse(
        tool_name="Read", tool_input={"file_path": "large.py", "offset": 800, "limit": 800}
    )
    review = {"examined": ["large.py"], "findings": [], "blocked": None}
    review_script = [
        responses.build_read_call("claude", "large.py"),
        *([remainder_call] if reads_remainder else []),
        responses.build_reply("claude", review),
    ]

    def respond_to_request(request):
        if "whether it builds" in request.text:
            script = build_script(
                request, lambda value: responses.build_reply("claude", value | {"blocked": None})
            )
            return request.select_response(script)
        return request.select_response(review_script)

    environment.model.responder = respond_to_request

    options = ("--slots", "claude,claude", "--go", "--json", "--budget", "retries=0")
    result = environment.run_relook("panel", *options)

    print(result.stderr)
    report = Path(json.loads(result.stdout)["rundir"], "report.md").read_text()
    assert (result.returncode == 0) == reads_remainder
    assert bool(re.search(r"lines \d{3,4}-1500", report)) != reads_remainder
