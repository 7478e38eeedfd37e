"""Builds mock responses in the format that each CLI expects. Paths are relative to its tree."""

import json

from tests.adapters.agent_clis.mock_model import MockResponse


def build_reply(cli, value):
    if cli == "claude":
        return MockResponse(tool_name="StructuredOutput", tool_input=value)
    return MockResponse(text=json.dumps(value))


def build_shell_call(cli, command):
    if cli == "codex":
        return _build_codex_call("exec_command", {"cmd": command})
    tool_name = {"claude": "Bash", "gemini": "run_shell_command"}.get(cli, "bash")
    return MockResponse(
        tool_name=tool_name, tool_input={"command": command, "description": "Run it"}
    )


def build_read_call(cli, path):
    return {
        "claude": MockResponse(tool_name="Read", tool_input={"file_path": path}),
        "codex": build_shell_call("codex", f"cat {path}"),
        "copilot": MockResponse(tool_name="view", tool_input={"path": path}),
        "opencode": MockResponse(tool_name="read", tool_input={"filePath": path}),
        "gemini": MockResponse(tool_name="read_file", tool_input={"file_path": path}),
    }[cli]


def build_create_call(cli, path, text):
    return {
        "claude": MockResponse(tool_name="Write", tool_input={"file_path": path, "content": text}),
        "codex": _build_codex_patch(f"*** Add File: {path}\n{_prefix_lines('+', text)}"),
        "copilot": MockResponse(tool_name="create", tool_input={"path": path, "file_text": text}),
        "opencode": MockResponse(tool_name="write", tool_input={"filePath": path, "content": text}),
        "gemini": MockResponse(
            tool_name="write_file", tool_input={"file_path": path, "content": text}
        ),
    }[cli]


def build_edit_calls(cli, path, old, new):
    """Return calls that replace the whole lines `old`. Some CLIs must read a file to edit it."""
    arguments = {"file_path": path, "old_string": old, "new_string": new}
    edit_call = {
        "claude": MockResponse(tool_name="Edit", tool_input=arguments),
        "codex": _build_codex_patch(
            f"*** Update File: {path}\n@@\n{_prefix_lines('-', old)}{_prefix_lines('+', new)}"
        ),
        "copilot": MockResponse(
            tool_name="edit", tool_input={"path": path, "old_str": old, "new_str": new}
        ),
        "opencode": MockResponse(
            tool_name="edit", tool_input={"filePath": path, "oldString": old, "newString": new}
        ),
        "gemini": MockResponse(
            tool_name="replace", tool_input=arguments | {"instruction": "Replace it."}
        ),
    }[cli]
    return [build_read_call(cli, path), edit_call]


def build_auth_error(cli):
    return _build_error(cli, 401, "authentication_error", "invalid_api_key", "invalid api key")


def build_unknown_model_error(cli):
    return _build_error(cli, 404, "not_found_error", "model_not_found", "model: not found")


def build_overload_error(cli):
    status = 529 if cli == "claude" else 503
    return _build_error(cli, status, "overloaded_error", "server_is_overloaded", "Overloaded")


def build_no_credit_error(cli):
    if cli == "claude":
        message = "Your credit balance is too low to access the Anthropic API."
        return _build_error(cli, 400, "invalid_request_error", None, message)
    message = (
        "You exceeded your current quota, please check your plan and billing details. For more"
        " information, read the docs: https://platform.openai.com/docs/guides/error-codes."
    )
    return _build_error(cli, 429, "insufficient_quota", "insufficient_quota", message)


def build_rate_limit_error(cli, delay_seconds):
    headers = {"retry-after": str(delay_seconds)}
    return _build_error(cli, 429, "rate_limit_error", "rate_limit_exceeded", "Slow down", headers)


def build_google_quota_error(delay_seconds):
    """Return a 429 with the delay in its body, because Gemini ignores the retry-after header."""
    retry_info = {
        "@type": "type.googleapis.com/google.rpc.RetryInfo",
        "retryDelay": f"{delay_seconds}s",
    }
    return MockResponse(
        status=429, error={"code": 429, "message": "Slow down", "details": [retry_info]}
    )


def _build_error(cli, status, error_type, code, message, headers=()):
    error = {"type": error_type, "code": status if cli == "gemini" else code, "message": message}
    return MockResponse(status=status, error=error, headers=dict(headers))


def _build_codex_call(tool_name, argument):
    return MockResponse(
        tool_name="exec", tool_input=f"text(await tools.{tool_name}({json.dumps(argument)}))"
    )


def _build_codex_patch(body):
    return _build_codex_call("apply_patch", f"*** Begin Patch\n{body}*** End Patch")


def _prefix_lines(prefix, text):
    return "".join(f"{prefix}{line}\n" for line in text.splitlines())
