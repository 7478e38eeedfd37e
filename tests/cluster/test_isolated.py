"""Runs the other tests of this directory in a network namespace of their own."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.support.isolation import UNUSED_PLUGINS, run_isolated


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_cluster_suite_passes_in_network_namespace(tmp_path):
    programs = list(map(shutil.which, ("temporal", "rclone")))
    if not all(programs):
        pytest.skip("needs `temporal` and `rclone`, which .ci/run installs")
    options = ["-q", "-m", "slow", f"--basetemp={tmp_path / 'inside'}", "--timeout=300"]
    options += [f"-pno:{plugin}" for plugin in UNUSED_PLUGINS]
    argv = [sys.executable, "-m", "pytest", *options, "tests/cluster"]
    result = run_isolated(argv, tmp_path, [Path(program).parent for program in programs])
    assert result.returncode == 0, result.stdout
