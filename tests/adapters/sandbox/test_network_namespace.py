import shutil
import subprocess

import pytest

from relook.adapters.providers.registry import create_provider
from relook.adapters.providers.settings import ProviderSettings
from relook.adapters.sandbox.backends import has_network_namespace
from relook.adapters.sandbox.settings import SandboxSettings


def can_unshare_network():
    argv = ["unshare", "--user", "--net", "true"]
    return bool(shutil.which("unshare")) and subprocess.run(argv, check=False).returncode == 0


@pytest.mark.parametrize("backend", [None, "landlock"])
def test_has_network_namespace_is_false_when_network_is_granted(backend):
    assert not has_network_namespace(SandboxSettings(network=True, backend=backend))


def test_has_network_namespace_is_true_when_kernel_allows_one():
    if not can_unshare_network():
        pytest.skip("the kernel denies unprivileged network namespaces")
    assert has_network_namespace(SandboxSettings())


@pytest.mark.parametrize(
    "settings",
    [
        ProviderSettings(command=("true",)),
        ProviderSettings(cli="gemini"),
        ProviderSettings(cli="claude", args=("--settings=other.json",)),
        ProviderSettings(cli="codex", args=("-c", "sandbox_mode=danger-full-access")),
    ],
)
def test_provider_does_not_isolate_network_when_its_commands_may_be_unsandboxed(settings):
    provider = create_provider("custom", None, {"custom": settings})
    assert not provider.isolates_network(SandboxSettings())
