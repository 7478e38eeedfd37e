"""Runs each test in this directory in a separate pytest process, with only a loopback network."""

import subprocess
import sys

import pytest

from tests.adapters.model_apis import worker_server
from tests.adapters.model_apis.mock_api import MockApi
from tests.support.isolation import PROJECT_ROOT, is_isolated, run_test_isolated

LLAMA_BIN_DIRECTORY = PROJECT_ROOT / ".tools/llama.cpp/bin"


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if is_isolated():
        return None
    run_test_isolated(pyfuncitem, "slow", [LLAMA_BIN_DIRECTORY])
    return True


@pytest.fixture
def mock_api(tmp_path):
    """Provide the mock server, or None in the outer pytest process."""
    if not is_isolated():
        yield None
        return
    with MockApi() as server:
        yield server


@pytest.fixture
def worker_argv(tmp_path):
    """Provide a fast replacement for `WORKER_ARGV`, or None in the outer pytest process."""
    if not is_isolated():
        yield None
        return
    script, address = worker_server.__file__, "relook-workers"  # Private to the network namespace.
    server_argv = [sys.executable, "-P", script, "serve", address]
    with subprocess.Popen(server_argv, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline(), "the worker server did not start"
        yield (sys.executable, "-I", "-S", script, "connect", address)
        server.kill()
