"""Runs each test in this directory in a separate pytest process, with only a loopback network."""

import pytest

from tests.adapters.agent_clis.environment import AgentTestEnvironment
from tests.adapters.agent_clis.mock_model import MockModel
from tests.support.isolation import AGENT_BIN_DIRECTORY, is_isolated, run_test_isolated


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if is_isolated():
        return None
    assert AGENT_BIN_DIRECTORY.is_dir(), "the agent CLIs are not installed; run `make test-agents`"
    run_test_isolated(pyfuncitem, "agents", [AGENT_BIN_DIRECTORY])
    return True


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    """Provide the test environment, or None in the outer pytest process."""
    if not is_isolated():
        yield None
        return
    with MockModel() as model:
        yield AgentTestEnvironment(tmp_path, model, monkeypatch)
