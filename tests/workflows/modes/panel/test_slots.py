"""adapter.json: its keys, placeholders, result modes and `provider_fault_patterns`."""

import json
import sys

import pytest

from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.providers.base import Access, ProviderRequest
from relook.engine.errors import InvalidRequestError
from relook.engine.failures import Kind
from relook.engine.ports import ExitReason, ProcessExit
from relook.workflows.modes.panel.config import SLOT_A
from relook.workflows.modes.panel.slots import load_adapter
from tests.workflows.modes.panel.common import SOUND, write_adapter

REPLY = json.dumps({"blocked": None})
RESULT = {"type": "result", "subtype": "success", "result": REPLY}
MESSAGE = {"type": "item.completed", "item": {"type": "agent_message", "text": f"quota! {REPLY}"}}
ASSISTANT = {"type": "assistant", "message": {"content": [{"type": "text", "text": REPLY}]}}
COMPLETED = {"type": "turn.completed"}
WORKER_SOURCE = """
import json, sys
payload, schema, transcript = sys.argv[1:]
assert "examined" in open(schema).read() and "a.py" in open(payload + "/payload.md").read()
json.dump({"examined": ["a.py"], "findings": []}, open(transcript.removeprefix("--out="), "w"))
"""


def parse_worker_output(directory, mode, events, exit_code=0, stderr=""):
    launch = {"result_mode": mode, "command": ["agent", "⟪prompt⟫", "⟪transcript⟫"]}
    path = write_adapter(directory, launch=launch, provider_fault_patterns=["QUOTA"])
    provider, attempt = load_adapter(path)[0][SLOT_A], AttemptDirectory(directory)
    attempt.prompt.touch()
    attempt.schema.touch()
    provider.build_command(ProviderRequest("read", Access.READ, directory, attempt, {}))
    attempt.stdout.write_text("\n".join(["plain text", *map(json.dumps, events)]))
    attempt.stderr.write_text(stderr)
    return provider.parse_output(attempt, ProcessExit(ExitReason.EXITED, exit_code))


@pytest.mark.parametrize(
    ("mode", "events"),
    [
        ("stream-transcript", [MESSAGE, COMPLETED]),
        ("stream-transcript", [{"type": "error", "message": "quota"}, MESSAGE, COMPLETED]),
        ("stream-transcript", [ASSISTANT, RESULT | {"result": ""}]),
        ("stream-json-result-event", [RESULT]),
    ],
)
def test_slot_provider_finds_reply(tmp_path, mode, events):
    assert parse_worker_output(tmp_path, mode, events).reply == {"blocked": None}


@pytest.mark.parametrize(
    ("mode", "events", "exit_code", "stderr", "kind"),
    [
        ("stream-transcript", [MESSAGE], 0, "", Kind.BAD_REPLY),
        (
            "stream-transcript",
            [ASSISTANT | {"parent_tool_use_id": "1"}, RESULT],
            0,
            "",
            "bad-reply",
        ),
        ("stream-transcript", [MESSAGE, COMPLETED], 1, "", Kind.CRASH),
        (
            "stream-transcript",
            [{"type": "turn.failed", "error": {"message": "Oh"}}],
            0,
            "",
            "crash",
        ),
        ("stream-transcript", [{"type": "turn.failed", "error": "No quota"}], 1, "", Kind.LIMIT),
        ("stream-transcript", [RESULT | {"is_error": True, "result": "quota"}], 0, "", Kind.LIMIT),
        ("external-file", [], 0, "quota", Kind.BAD_REPLY),
        ("external-file", [], 1, "quota", Kind.LIMIT),
    ],
)
def test_slot_provider_classifies_failure(tmp_path, mode, events, exit_code, stderr, kind):
    assert parse_worker_output(tmp_path, mode, events, exit_code, stderr).failure.kind == kind


@pytest.mark.parametrize(
    ("overrides", "named_value"),
    [
        ({"top_level_key": "seats"}, "seats: "),
        ({"backend": "local"}, "slots.A.backend: "),
        ({"launch": {"command": ["agent", "⟪prompt⟫", "⟪task⟫"]}}, "⟪task⟫"),
        ({"launch": {"command": ["agent"]}}, "⟪prompt⟫ or ⟪input⟫"),
        ({"launch": {"deadline": 0}}, "deadline"),
        ({"provider_fault_patterns": ["("]}, "provider_fault_patterns"),
        ({"env": {"K": "1"}, "env_from_parent": {"K": "P"}}, "env_from_parent"),
    ],
)
def test_load_adapter_names_invalid_value(tmp_path, overrides, named_value):
    with pytest.raises(InvalidRequestError) as error:
        load_adapter(write_adapter(tmp_path, **overrides))
    assert error.value.code == "invalid-value"
    assert named_value in str(error.value)


def test_resume_accepts_moved_adapter_but_rejects_changed_slot(project):
    project.commit_files({"a.py": SOUND})
    command = [
        sys.executable,
        "-IS",
        "-c",
        WORKER_SOURCE,
        "⟪input⟫",
        "⟪schema⟫",
        "--out=⟪transcript⟫",
    ]
    launch = {"command": command, "result_mode": "external-file"}

    def run_panel(directory, *arguments, expect, **slot_overrides):
        path = write_adapter(directory, "lanes", launch, **slot_overrides)
        return project.run_relook("panel", "--go", "--adapter", path, *arguments, expect=expect)

    run_panel(project.directory, "--budget", "calls=0", expect=3)
    for result in (
        run_panel(project.directory, model="n", expect=2),
        project.run_relook("resume", expect=2),
    ):
        assert result.error_code == "provider-changed"
        assert "model 'm', not 'n'" in result.stderr
    assert project.run_relook("panel", "--go", expect=2).error_code == "adapter-required"
    run_panel(project.agent_directory, "--budget", "calls=9", "--budget", "retries=0", expect=0)

    text = project.run_relook("report").stdout
    assert all(part in text for part in ("1 file read", "ran as written", "| trust me |"))
