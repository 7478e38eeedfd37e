"""Runs a command in a loopback-only network namespace, without the user's environment or home."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT_ROOT = Path(__file__).parents[2]
AGENT_BIN_DIRECTORY = PROJECT_ROOT / ".agents/node_modules/.bin"
ISOLATION_VARIABLE = "RELOOK_TEST_ISOLATED"
UNUSED_PLUGINS = ("cacheprovider", "hypothesispytest", "xdist")  # Each slows start-up.

# The shell remains PID 1 to reap orphans. When it exits, the kernel kills all other processes.
INIT_ARGV = ("sh", "-c", 'ip link set lo up && "$@"; exit $?', "init")


def is_isolated():
    return ISOLATION_VARIABLE in os.environ


def run_test_isolated(item, marker, program_directories):
    """Run the test `item`, which has `marker`, in another pytest process. Fail if it fails."""
    home_directory = item.funcargs["tmp_path"]
    options = ["-q", "-rP", "-m", marker, f"--basetemp={home_directory / 'inside'}"]
    options += [f"-pno:{plugin}" for plugin in UNUSED_PLUGINS]
    argv = [sys.executable, "-m", "pytest", *options, item.nodeid]
    result = run_isolated(argv, home_directory, program_directories)
    if result.returncode != 0:
        pytest.fail(result.stdout, pytrace=False)
    print(result.stdout)


def run_isolated(argv, home_directory, program_directories):
    user_options = [] if os.geteuid() == 0 else ["--map-root-user"]
    tool_directories = [Path(shutil.which(tool)).parent for tool in ("node", "git")]
    search_path = [
        *program_directories,
        Path(sys.executable).parent,
        *tool_directories,
        "/usr/sbin:/usr/bin:/sbin:/bin",
    ]
    unshare_argv = ["unshare", *user_options, "--net", "--pid", "--kill-child", "--mount-proc"]
    return subprocess.run(
        [*unshare_argv, *INIT_ARGV, *argv],
        cwd=PROJECT_ROOT,
        env={
            "PATH": ":".join(map(str, search_path)),
            "HOME": str(home_directory),
            ISOLATION_VARIABLE: "1",
        },
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
