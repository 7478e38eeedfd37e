import os
import subprocess
import sys

import pytest

from relook.adapters.sandbox.backends import select_backend
from relook.adapters.sandbox.confinement import CommandScope
from relook.adapters.sandbox.sandbox import Sandbox
from relook.adapters.sandbox.settings import SandboxSettings
from relook.engine.errors import InfrastructureError
from relook.engine.ports import Command

# As in a container that denies user namespaces, where Landlock gets no network namespace.
WITHOUT_NAMESPACES = ("bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns")
LINUX_VARIANTS = frozendict(
    {
        "bubblewrap": ("bubblewrap", ()),
        "landlock": ("landlock", ()),
        "landlock-without-namespaces": ("landlock", WITHOUT_NAMESPACES),
    }
)
VARIANTS = {"sandbox-exec": ("sandbox-exec", ())} if sys.platform == "darwin" else LINUX_VARIANTS


class Machine:
    """A home directory with a checkout and a run in it, whose commands run under `backend`."""

    def __init__(self, directory, backend, argv_prefix):
        self.home = directory / "home"
        self.checkout = self.home / "project"
        self.run_path = self.home / "state directory" / "run"
        self.tree = self.run_path / "tree"
        for path in (self.checkout, self.tree):
            path.mkdir(parents=True)
        self.variables = {"PATH": f"{os.path.dirname(sys.executable)}:/usr/bin:/bin"}
        self.denials = []
        self._backend, self._argv_prefix = backend, argv_prefix

    def run_command(self, command_line, *, allows_network=False, **settings):
        """Return the `CompletedProcess`, and set `denials` from its output."""
        settings = SandboxSettings(backend=self._backend, **settings)
        sandbox = Sandbox(settings, self.run_path, self.checkout)
        scope = CommandScope(command_line, self.tree, allows_network=allows_network)
        command = Command(["/bin/sh", "-c", command_line], self.tree, self.variables, 60)
        confined = sandbox.confine_command(command, scope)
        result = subprocess.run(
            [*self._argv_prefix, *confined.argv],
            cwd=confined.cwd,
            env=confined.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=confined.timeout,
            check=False,
        )
        self.denials = sandbox.describe_denials(self.variables, scope, result.stdout)
        return result

    def run_python(self, source, **options):
        (self.tree / "script.py").write_text(source)
        return self.run_command("python -S script.py", **options)


@pytest.fixture(params=list(VARIANTS))
def machine(request, tmp_path, monkeypatch):
    backend, argv_prefix = VARIANTS[request.param]
    try:
        for name in (backend, *(["bubblewrap"] if argv_prefix else [])):
            select_backend(name)
    except InfrastructureError as error:
        pytest.skip(str(error))
    machine = Machine(tmp_path.resolve(), backend, argv_prefix)
    monkeypatch.setenv("HOME", str(machine.home))
    return machine
