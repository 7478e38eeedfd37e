"""The sandbox as a user of the command meets it."""

import socket
import sys

from relook.adapters.sandbox import backends

FIX = ("fix", "--reviewer", "alpha", "--fixer", "beta")


def test_check_is_confined_unless_unconfined_is_given(project):
    project.create_change({"a.py": "a = 1\n"})
    project.write_config(widens_sandbox=False)
    project.env["DUMMY_API_KEY"] = "DUMMY"
    output_file = project.root.with_name("output") / "token"
    output_file.parent.mkdir()
    check = f'echo "$DUMMY_API_KEY" > {output_file}'
    assert "[sandbox]" in project.run_relook(*FIX, "--check", check, expect=1).stdout
    assert not output_file.exists()
    project.run_relook(*FIX, "--check", check, "--unconfined", "--new", expect=0)
    assert output_file.read_text() == "DUMMY\n"


def test_only_setup_has_network(project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        source = f"import socket; socket.create_connection({listener.getsockname()})\n"
        command_line = f"{sys.executable} connect.py"
        base = {"connect.py": source, "relook.toml": f"setup = '{command_line}'\n"}
        project.create_change({"a.py": "a = 1\n"}, base)
        project.run_relook(*FIX, "--check", f"! {command_line}", expect=0)


def test_run_stops_before_any_call_when_no_sandbox_starts(project):
    def break_backends():
        backends.select_backend.cache_clear()
        backends._find_start_error = lambda _backend: "not permitted"

    project.create_change({"a.py": "a = 1\n"})
    result = project.run_relook(*FIX, "--check", "true", before=break_backends)
    assert result.error_code == "sandbox-unavailable"
    assert not project.list_calls()
    project.run_relook("resume", expect=0)


def test_repository_config_cannot_widen_sandbox(project):
    project.create_change({"a.py": "a = 1\n"}, {"relook.toml": "[sandbox]\nnetwork = true\n"})
    assert "sandbox" in project.run_relook(*FIX, "--check", "true", expect=2).stderr
