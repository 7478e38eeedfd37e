"""Runs the provider as a plug-in author's test would: with a controller, and without relook."""

import json
import subprocess
import tomllib

import pytest

from relook.testing.script_controller import ScriptController


@pytest.fixture
def controller(tmp_path):
    return ScriptController(tmp_path / "agents")


@pytest.fixture
def call_provider(tmp_path, controller):
    config = tomllib.loads(controller.format_provider_table("alpha", "acme"))

    def run_provider(role, task):
        task_path = tmp_path / "task.json"
        task_path.write_text(json.dumps(task))
        stdout = subprocess.check_output(
            config["providers"]["alpha"]["command"],
            cwd=tmp_path,
            env={"RELOOK_ROLE": role, "RELOOK_TASK": str(task_path)},
            input=b"The prompt",
        )
        return json.loads(stdout)

    return run_provider


def test_provider_finds_and_repairs_bug_when_script_is_empty(tmp_path, call_provider):
    (tmp_path / "add.py").write_text("def add(a, b):\n    return a - b\n")

    findings = call_provider("review", {"files": ["add.py"]})["findings"]
    call_provider("fix", {"findings": findings})

    assert [(finding["line_start"], finding["quote"]) for finding in findings] == [
        (2, "return a - b")
    ]
    assert (tmp_path / "add.py").read_text() == "def add(a, b):\n    return a + b\n"


def test_script_defines_new_role_and_exchanges_signals(controller, call_provider):
    controller.write_script("""
        def count_calls(task):
            wait_for_signal("start")
            send_signal(PROVIDER_NAME)
            return {"call_number": get_call_number()}
    """)
    controller.send_signal("start")
    assert not controller.has_signal("alpha")

    replies = [call_provider("count-calls", {"index": index}) for index in range(2)]

    assert [reply["call_number"] for reply in replies] == [1, 2]
    assert controller.has_signal("alpha")
    assert [(call["task"], call["prompt"]) for call in controller.list_calls("count-calls")] == [
        ({"index": 0}, "The prompt"),
        ({"index": 1}, "The prompt"),
    ]
    assert controller.list_calls("review") == []
