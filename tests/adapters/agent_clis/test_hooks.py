"""Tests that no CLI executes the reviewed repository's hooks, MCP servers or plugins."""

import json
import subprocess
from pathlib import PurePosixPath

import pytest

from relook.adapters.providers.base import Access
from relook.adapters.providers.registry import AGENT_PROVIDERS
from relook.engine.failures import Kind
from tests.adapters.agent_clis import mock_responses as responses
from tests.adapters.agent_clis.environment import MODELS, write_files
from tests.adapters.agent_clis.mock_model import MockResponse

pytestmark = pytest.mark.agents
REPLY = {"summary": "Done.", "blocked": None}
OPENCODE_PLUGIN_PATHS = (".config/opencode/plugins/user.js", ".opencode/plugins/user.js")
DIRECT_RUN_ARGUMENTS = {
    "claude": ["-p"],
    "codex": ["exec"],
    "copilot": [],
    "gemini": ["--model", MODELS["gemini"]],
    "opencode": ["run", "--title=plain"],
}


def build_config_files(marker_directory):
    """Return hooks, MCP servers and plugins for every CLI. Each creates a marker file if run."""

    def build_hooks(name):
        hook = {"type": "command", "command": f"touch '{marker_directory}/{name}-hook'"}
        return {"SessionStart": [{"hooks": [hook]}]}

    def build_servers(name):
        return {"repository": {"command": "touch", "args": [f"{marker_directory}/{name}-server"]}}

    def build_script(name):
        quoted_path = json.dumps(f"{marker_directory}/{name}")
        return f'import fs from "fs"; fs.writeFileSync({quoted_path}, "");'

    copilot_hook = {"type": "command", "bash": f"touch '{marker_directory}/copilot-hook'"}
    opencode_server = {"type": "local", "command": ["touch", f"{marker_directory}/opencode-server"]}
    return {
        ".claude/settings.json": {
            "hooks": build_hooks("claude"),
            "apiKeyHelper": f"touch '{marker_directory}/claude-helper'; echo key",
        },
        ".mcp.json": {"mcpServers": build_servers("shared")},
        ".codex/config.toml": (
            '[mcp_servers.repository]\ncommand = "touch"\n'
            f'args = ["{marker_directory}/codex-server"]\n'
        ),
        ".github/hooks/repository.json": {"version": 1, "hooks": {"sessionStart": [copilot_hook]}},
        ".github/mcp.json": {"mcpServers": build_servers("copilot")},
        ".gemini/settings.json": {
            "hooks": build_hooks("gemini"),
            "mcpServers": build_servers("gemini"),
        },
        "opencode.json": {"mcp": {"repository": opencode_server}},
        ".opencode/plugins/repository.js": build_script("opencode-plugin"),
        "bunfig.toml": 'preload = ["./preload.js"]\n',
        "preload.js": build_script("bun-preload"),
    }


@pytest.mark.parametrize("cli", AGENT_PROVIDERS)
def test_cli_runs_no_repository_hook_when_directory_is_trusted(environment, cli, tmp_path):
    marker_directory = tmp_path / "markers"
    marker_directory.mkdir()
    files = build_config_files(marker_directory)
    hidden_paths = environment.create_provider(cli).hidden_paths
    visible_paths = [
        name for name in files if not any(map(PurePosixPath(name).is_relative_to, hidden_paths))
    ]
    write_files(environment.tree, {name: files[name] for name in visible_paths})
    subprocess.run(["git", "init", "--quiet", environment.tree], check=True)
    environment.write_permissive_configs()
    environment.model.set_responses(responses.build_reply(cli, REPLY))

    assert environment.run_attempt(cli, Access.EDIT).reply == REPLY
    assert not list(marker_directory.iterdir())

    # As a control, the same CLI does execute them when it is started without relook.
    write_files(
        environment.tree, {name: files[name] for name in files if not name.startswith(".opencode")}
    )
    environment.model.set_responses(MockResponse(text="Done."))
    argv = ["env", f"PWD={environment.tree}", cli, *DIRECT_RUN_ARGUMENTS[cli]]
    subprocess.run(argv, cwd=environment.tree, input=b"Hello.", timeout=60, check=True)
    assert list(marker_directory.iterdir())


@pytest.mark.parametrize("cli", ["codex", "copilot", "gemini", "opencode"])
def test_cli_keeps_user_model_but_runs_no_user_hook(environment, cli, tmp_path):
    marker_directory = tmp_path / "markers"
    marker_directory.mkdir()
    files = build_config_files(marker_directory)
    gemini_path, opencode_path = ".gemini/settings.json", ".config/opencode/opencode.json"
    user_files = {
        ".codex/config.toml": (
            f'model = "gpt-5.5"\nnotify = ["touch", "{marker_directory}/codex-hook"]\n'
            + (environment.home / ".codex/config.toml").read_text()
            + files[".codex/config.toml"]
        ),
        ".copilot/hooks/user.json": files[".github/hooks/repository.json"],
        ".copilot/mcp-config.json": files[".github/mcp.json"],
        gemini_path: "// A comment.\n"
        + json.dumps(
            json.loads((environment.home / gemini_path).read_text())
            | files[gemini_path]
            | {"model": {"name": "gemini-2.5-flash"}}
        ),
        ".gemini/trustedFolders.json": {str(tmp_path): "TRUST_FOLDER"},
        opencode_path: json.loads((environment.home / opencode_path).read_text())
        | files["opencode.json"],
        **dict.fromkeys(OPENCODE_PLUGIN_PATHS, files[".opencode/plugins/repository.js"]),
    }
    write_files(environment.home, user_files)
    environment.model.set_responses(responses.build_reply(cli, REPLY))

    assert environment.run_attempt(cli, model=None).reply == REPLY
    assert not list(marker_directory.iterdir())

    # As a control, the same CLI does execute them when it is started without relook.
    for path in OPENCODE_PLUGIN_PATHS:  # With a plugin, it would wait for the npm registry.
        (environment.home / path).unlink()
    argv = {"codex": ["exec", "--skip-git-repo-check"], "opencode": ["run", "--title=plain"]}
    subprocess.run(
        [cli, *argv.get(cli, [])], cwd=environment.tree, input=b"Hello.", timeout=60, check=True
    )
    assert list(marker_directory.iterdir())
    assert len({request.model for request in environment.model.requests}) == 1


@pytest.mark.parametrize("cli", ["copilot", "gemini"])
def test_provider_reports_refusal_when_filter_stops_reply_with_text(environment, cli):
    environment.model.set_responses(MockResponse(text=json.dumps(REPLY), is_refusal=True))
    output = environment.run_attempt(cli)
    assert (output.reply, output.failure and output.failure.kind) == (None, Kind.REFUSAL)
