"""Shared hooks and fixtures. Each real-CLI test starts a pytest of its own, so keep imports few."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
lazy import hypothesis

from tests.support.fork_server import start_fork_server
from tests.support.project import Project

MEMORY_FILESYSTEM = Path("/dev/shm")
MIN_FREE_BYTES = 4 << 30
MEMORY_BASETEMP_KEY = pytest.StashKey[str]()


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    # A script's background job ignores SIGINT, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if config.pluginmanager.has_plugin("hypothesispytest"):
        hypothesis.settings.register_profile(
            "seeded", derandomize=True, deadline=None, database=None
        )
        hypothesis.settings.load_profile("seeded")
    # On a disk, each fsync waits for the writes of every test. The agents' sandboxes hide /dev/shm.
    is_agents_run = config.option.markexpr == "agents"
    if not config.option.basetemp and not is_agents_run and _is_memory_filesystem_usable():
        directory = tempfile.mkdtemp(prefix="relook-tests-", dir=MEMORY_FILESYSTEM)
        config.option.basetemp = config.stash[MEMORY_BASETEMP_KEY] = directory


def _is_memory_filesystem_usable():
    if not os.access(MEMORY_FILESYSTEM, os.W_OK):
        return False
    allows_exec = not os.statvfs(MEMORY_FILESYSTEM).f_flag & os.ST_NOEXEC
    return allows_exec and shutil.disk_usage(MEMORY_FILESYSTEM).free >= MIN_FREE_BYTES


def pytest_sessionfinish(session):
    if MEMORY_BASETEMP_KEY in session.config.stash and not session.testsfailed:
        shutil.rmtree(session.config.stash[MEMORY_BASETEMP_KEY], ignore_errors=True)


def pytest_collection_modifyitems(items):
    """Run the tests with the longest timeouts first, so that none of them starts last."""
    default_mark = pytest.mark.timeout(0).mark
    items.sort(key=lambda item: -item.get_closest_marker("timeout", default_mark).args[0])


@pytest.fixture
def _fork_server():
    """Start the server during setup, so that no test's timing includes its startup."""
    start_fork_server()


@pytest.fixture
def project(tmp_path, _fork_server):
    project = Project(tmp_path.resolve())
    yield project
    project.stop_processes()


@pytest.fixture
def sweep_directory(tmp_path, _fork_server):
    """Return a directory for a test that creates several projects."""
    return tmp_path.resolve()
