"""Continuation in the local executor, with a provider that keeps its transcript in a file."""

import sys
import uuid
from dataclasses import replace
from typing import override

import pytest

from relook.adapters.executors.conversations import CONTINUATION_PROMPT, list_records
from relook.adapters.executors.local import LocalExecutor
from relook.adapters.executors.messages import CommandRequest
from relook.adapters.filesystem import remove_path
from relook.adapters.providers.base import Access, ExecutedCommand
from relook.adapters.providers.command import CommandProvider
from relook.adapters.providers.settings import ProviderSettings
from relook.adapters.providers.transcripts import ClaudeStore, PrivateStore
from relook.engine.failures import Kind
from tests.adapters.executors.test_local import make_request, trees_and_commit

__all__ = ["trees_and_commit"]

# Each attempt takes one turn. It reports the usage of the whole conversation.
WORKER = """
import json, os, sys
with open(os.environ["TRANSCRIPT"], "a+") as transcript:
    print(json.dumps(sys.stdin.readline().strip()), file=transcript)
    transcript.seek(0)
    prompts = list(map(json.loads, transcript))
open(f"turn{len(prompts)}.txt", "w").close()
json.dump({"input_tokens": 10 * len(prompts)}, open(os.environ["RELOOK_USAGE"], "w"))
print(f"turn {len(prompts)}", file=sys.stderr)
print(json.dumps({"prompts": prompts, "files": sorted(set(os.listdir()) - {".git", "a.py"})}))
sys.exit(int(os.environ["EXIT_CODE"]))
"""
RATE_LIMIT_EXIT_CODE = 75
KILLED_EXIT_CODE = 137


class ContinuingProvider(CommandProvider):
    reports_cumulative_usage = True
    reported_id = None

    def __init__(self, exit_code):
        command = [sys.executable, "-I", "-S", "-c", WORKER]
        super().__init__("own", ProviderSettings(command=command))
        self._exit_code = exit_code

    @override
    def get_transcript_store(self, private_directory):
        return PrivateStore(directory=private_directory)

    @override
    def build_command(self, request):
        command = super().build_command(request)
        transcript_path = request.conversation.store.directory / "messages"
        variables = {"TRANSCRIPT": str(transcript_path), "EXIT_CODE": str(self._exit_code)}
        return replace(command, env={**command.env, **variables})

    @override
    def parse_output(self, directory, process_exit):
        commands = [ExecutedCommand(directory.read_stderr_tail(), 0, "")]
        output = super().parse_output(directory, process_exit)
        return replace(
            output, commands=commands, has_model_output=True, conversation_id=self.reported_id
        )


def run_attempt(trees, commit, number, exit_code=0, **overrides):
    """Run attempt `number` of one job, which follows attempt `number - 1`."""
    executor = LocalExecutor(trees, {"fixer": ContinuingProvider(exit_code)})
    fields = {"prompt": "Do the task.\n", "interrupted_attempt_id": f"attempt{number - 1}"}
    executor.submit_attempt(f"attempt{number}", make_request(commit, **fields | overrides))
    return executor.poll_attempt(f"attempt{number}", 60)


@pytest.mark.parametrize(
    "access",
    [
        Access.EDIT,
        pytest.param(Access.RUN, marks=pytest.mark.slow),
        pytest.param(Access.READ, marks=pytest.mark.slow),
    ],
)
def test_continuation_keeps_tree_and_evidence_and_counts_usage_once(trees_and_commit, access):
    responses = [
        run_attempt(*trees_and_commit, number, exit_code, access=access)
        for number, exit_code in enumerate([RATE_LIMIT_EXIT_CODE, KILLED_EXIT_CODE, 0], 1)
    ]
    response = responses[-1]
    assert response.reply["prompts"] == ["Do the task.", *[CONTINUATION_PROMPT.strip()] * 2]
    assert response.reply["files"] == ["turn1.txt", "turn2.txt", "turn3.txt"]
    assert response.continued_attempt_ids == ("attempt1", "attempt2")
    assert [executed.command for executed in response.commands] == ["turn 1", "turn 2", "turn 3"]
    assert [each.usage.input_tokens for each in responses] == [10, 10, 10]
    (record,) = list_records(trees_and_commit[0].run_path)
    assert record.list_transcript_paths() == []
    # A driver that died before it stored the response collects the same one.
    assert run_attempt(*trees_and_commit, 3, access=access) == response


@pytest.mark.slow
@pytest.mark.parametrize(
    "cause", ["crash", "tree-reset", "tree-removed", "transcript-removed", "slot", "prompt"]
)
def test_attempt_starts_afresh_when_conversation_cannot_continue(trees_and_commit, cause):
    trees, commit = trees_and_commit
    first = run_attempt(trees, commit, 1, 1 if cause == "crash" else RATE_LIMIT_EXIT_CODE)
    assert first.failure.kind == (Kind.CRASH if cause == "crash" else Kind.LIMIT)
    overrides = {"slot": {"slot": 1}, "prompt": {"prompt": "Do the task.\nAgain."}}.get(cause, {})
    if cause == "tree-reset":
        executor = LocalExecutor(trees, {})
        request = CommandRequest(
            commit=commit, command="true", timeout_seconds=60, max_output_bytes=100
        )
        executor.submit_attempt("other", request)
        executor.poll_attempt("other", 60)
    elif cause == "tree-removed":
        remove_path(trees.get_tree_path("checkout"))
    elif cause == "transcript-removed":
        list_records(trees.run_path)[0].remove_transcript()
    response = run_attempt(trees, commit, 2, **overrides)
    assert response.reply == {"prompts": ["Do the task."], "files": ["turn1.txt"]}
    assert (response.continued_attempt_ids, response.usage.input_tokens) == ((), 10)
    assert not any(record.list_transcript_paths() for record in list_records(trees.run_path))


@pytest.mark.slow
def test_continuation_fails_uncharged_when_provider_starts_another_conversation(
    trees_and_commit, monkeypatch
):
    run_attempt(*trees_and_commit, 1, RATE_LIMIT_EXIT_CODE)
    monkeypatch.setattr(ContinuingProvider, "reported_id", "another")
    assert run_attempt(*trees_and_commit, 2).failure.kind == Kind.INTERRUPTED
    assert run_attempt(*trees_and_commit, 3).reply["prompts"] == ["Do the task."]


def test_shared_store_lists_no_path_when_id_is_a_glob(tmp_path):
    (tmp_path / "projects/one").mkdir(parents=True)
    (tmp_path / f"projects/one/{uuid.uuid4()}.jsonl").touch()
    assert ClaudeStore(directory=tmp_path).list_paths("*") == []
