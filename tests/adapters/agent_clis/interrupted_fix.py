"""Runs `relook fix` with a real CLI whose ten-turn conversation is interrupted at turn nine."""

import subprocess
import sys

from tests.adapters.agent_clis import mock_responses as responses
from tests.adapters.agent_clis.environment import RELOOK_PATH
from tests.adapters.agent_clis.interruption import TURN_COUNT, InterruptedTask
from tests.stored.old_release import BOOTSTRAP

FILE = "label.py"
BUG, REPAIR = '    return label is "1st"\n', '    return label == "1st"\n'
NOTE_NAMES = [f"note{number}.txt" for number in range(1, TURN_COUNT)]


def run_interrupted_fix(environment, project, cli, role_name, interrupt, source_directory=None):
    """Repeat the command until the run has finished, and return the `InterruptedTask`.

    `cli` has the role `role_name`, and ruff has the other, so the model sees one conversation.
    `source_directory` holds an earlier release to run instead of this one.
    """
    notes = dict.fromkeys(NOTE_NAMES, "A note.\n")
    project.create_change({FILE: f"def is_first(label):\n{BUG}"}, base=notes)
    tool_calls = [responses.build_read_call(cli, name) for name in NOTE_NAMES]
    reply = {"examined": [FILE], "findings": []}
    if role_name == "fixer":
        tool_calls[:2] = responses.build_edit_calls(cli, FILE, BUG, REPAIR)
        reply = {"summary": "Compared by value.", "undoes_intent": None}

    def interrupt_once(request):
        task.allow_progress()
        return interrupt(request)

    final_response = responses.build_reply(cli, {"blocked": None, **reply})
    task = InterruptedTask(tool_calls, final_response, interrupt_once)
    environment.model.responder = task
    program = [RELOOK_PATH]
    if source_directory:
        program = [sys.executable, "-P", "-c", BOOTSTRAP, str(source_directory), "relook"]
    providers = {"reviewer": "ruff", "fixer": "ruff", role_name: cli}
    argv = [*program, "fix", "--no-dod", *(f"--{role}={name}" for role, name in providers.items())]
    result = subprocess.run(argv, cwd=project.root, capture_output=True, text=True, check=False)
    if result.returncode < 0:  # The driver was killed too.
        result = subprocess.run(argv, cwd=project.root, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    assert task.was_interrupted.is_set()
    return task
