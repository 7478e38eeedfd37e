import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import relook


@pytest.fixture
def messages():
    """Return the list to which `client` appends its messages."""
    return []


@pytest.fixture
def client(project, messages, monkeypatch, capfd):
    """Yield a client for `project`, and then verify that it affected nothing in this process.

    The process is in an unrelated directory, and its `RELOOK_HOME` must stay unused.
    """
    unrelated_directory = project.directory / "unrelated"
    unrelated_directory.mkdir()
    monkeypatch.chdir(unrelated_directory)
    environment = project.env | {"RELOOK_HOME": str(unrelated_directory / "state")}
    for name in os.environ.keys() - environment.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    process_state = _get_process_state()
    yield relook.Client(
        project.root, state_directory=project.env["RELOOK_HOME"], on_message=messages.append
    )
    assert _get_process_state() == process_state
    assert not list(unrelated_directory.iterdir())
    assert capfd.readouterr() == ("", "")


@pytest.fixture
def call_in_thread():
    """Yield a function that calls its first argument in another thread, and returns the result."""
    with ThreadPoolExecutor() as pool:
        yield lambda function, /, *args, **kwargs: pool.submit(function, *args, **kwargs).result()


def _get_process_state():
    environment = {
        name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"
    }
    return (
        Path.cwd(),
        environment,
        [signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)],
    )
