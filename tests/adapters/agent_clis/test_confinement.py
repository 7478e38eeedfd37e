"""Tests that a worker reads neither the user's files nor the user's secret variables."""

import os
import sys

import pytest

from relook.adapters.providers.base import Access
from relook.adapters.providers.registry import AGENT_PROVIDERS, create_provider
from relook.adapters.sandbox.settings import SandboxSettings
from tests.adapters.agent_clis import mock_responses as responses
from tests.adapters.agent_clis.environment import DUMMY_API_KEY, write_files

pytestmark = pytest.mark.agents
REPLY = {"summary": "Done.", "blocked": None}
SECRET = "made-up-secret"


def write_private_files(environment):
    """Write `SECRET` to the home directory, the checkout and the run, and return the paths."""
    paths = [
        environment.home / "credentials.txt",
        environment.checkout / "settings.py",
        environment.run_directory / "store.txt",
    ]
    for path in paths:
        path.write_text(SECRET)
    return paths


@pytest.mark.parametrize("cli", AGENT_PROVIDERS)
def test_read_tool_reads_only_its_tree_when_user_config_is_permissive(environment, cli):
    environment.write_permissive_configs()
    write_files(environment.tree, {"a.py": "answer = 41\n"})
    paths = [*write_private_files(environment), environment.tree / "a.py"]
    environment.model.set_responses(
        *(
            responses.build_read_call(cli, f"'{path}'" if cli == "codex" else str(path))
            for path in paths
        ),
        responses.build_reply(cli, REPLY),
    )

    assert environment.run_attempt(cli).reply == REPLY
    assert "answer = 41" in environment.model.requests[-1].text
    assert SECRET not in environment.model.requests[-1].text


@pytest.mark.parametrize("cli", ["claude", "codex"])
@pytest.mark.parametrize("is_permissive", [False, True])
def test_shell_gets_toolchains_but_no_secrets(environment, cli, is_permissive, monkeypatch):
    if is_permissive:
        environment.write_permissive_configs()
    environment.sandbox_settings = SandboxSettings(pass_env=("SECRET_KEY",))
    prefix = environment.home / "tools/compiler"
    write_files(prefix, {"bin/compile": f"#!/bin/sh\ncat {prefix}/lib/data", "lib/data": "built\n"})
    (prefix / "bin/compile").chmod(0o755)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{prefix}/bin")
    monkeypatch.setenv("DATABASE", SECRET)
    monkeypatch.setenv("SECRET_KEY", "passed")
    paths = write_private_files(environment)
    private_paths = " ".join(f"'{path}'" for path in paths)
    script = (
        f"cat {private_paths}; env; cat /proc/[0-9]*/environ | tr '\\0' '\\n'\n"
        "compile; python -S -c 'print(6 * 7)'\n"
        "echo $TMPDIR > tmpdir.txt; node -p 6*8; echo $SECRET_KEY\n"
    )
    write_files(environment.tree, {"build.sh": script})
    environment.model.set_responses(
        responses.build_shell_call(cli, "sh build.sh > output.txt 2>&1"),
        responses.build_read_call(cli, str(paths[0])),
        responses.build_reply(cli, REPLY),
    )

    assert environment.run_attempt(cli, Access.RUN).reply == REPLY
    output = (environment.tree / "output.txt").read_text()
    assert output.endswith("built\n42\n48\npassed\n")
    assert SECRET not in output + environment.model.requests[-1].text
    assert DUMMY_API_KEY not in output
    # The user's own Claude sessions keep their files there.
    assert (environment.tree / "tmpdir.txt").read_text() != f"/tmp/claude-{os.getuid()}\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has network namespaces")
@pytest.mark.parametrize("cli", ["claude", "codex"])
def test_shell_has_its_own_network_namespace(environment, cli):
    environment.model.set_responses(
        responses.build_shell_call(cli, "readlink /proc/self/ns/net > namespace.txt"),
        responses.build_reply(cli, REPLY),
    )

    assert environment.run_attempt(cli, Access.RUN).reply == REPLY
    namespace = (environment.tree / "namespace.txt").read_text().strip()
    assert namespace.startswith("net:")
    assert namespace != os.readlink("/proc/self/ns/net")
    assert create_provider(cli, None, {}).isolates_network(SandboxSettings())
