"""Each CLI's parser reports the patterns of its search tool, on which cached results depend."""

import json

import pytest

from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.providers.claude import ClaudeProvider
from relook.adapters.providers.copilot import CopilotProvider
from relook.adapters.providers.gemini import GeminiProvider
from relook.adapters.providers.opencode import OpenCodeProvider

ARGUMENTS = {"pattern": "compute_tax"}
CLAUDE_MESSAGE = {"model": "claude-opus", "content": [{"name": "Grep", "input": ARGUMENTS}]}
COPILOT_CALL = {"toolCallId": "1", "toolName": "rg", "arguments": ARGUMENTS}
OPENCODE_PART = {"tool": "grep", "state": {"status": "completed", "input": ARGUMENTS}}
EVENTS_BY_PROVIDER = {
    ClaudeProvider: [{"type": "assistant", "message": CLAUDE_MESSAGE}],
    CopilotProvider: [
        {"type": "tool.execution_start", "data": COPILOT_CALL},
        {"type": "tool.execution_complete", "data": {"toolCallId": "1", "success": True}},
    ],
    GeminiProvider: [
        {"type": "tool_use", "tool_id": "1", "tool_name": "grep_search", "parameters": ARGUMENTS},
        {"type": "tool_result", "tool_id": "1", "status": "success"},
    ],
    OpenCodeProvider: [{"type": "tool_use", "part": OPENCODE_PART}],
}


@pytest.mark.parametrize("provider_class", EVENTS_BY_PROVIDER)
def test_parser_reports_search_pattern(tmp_path, provider_class):
    directory = AttemptDirectory(tmp_path)
    directory.stdout.write_text("\n".join(map(json.dumps, EVENTS_BY_PROVIDER[provider_class])))
    directory.stderr.touch()

    output = provider_class.parser_class(directory, None).parse_output(None)

    assert output.search_patterns == ["compute_tax"]
