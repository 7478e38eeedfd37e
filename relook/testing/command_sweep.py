"""Runs the crash sweep on a `relook` command, with a scripted provider in place of a model.

    crash_count = sweep_command(["my-mode", "--reviewer", "scripted"], repository, script)

As a program, `python -P -m relook.testing.command_sweep BOUNDARY ARGUMENT...` is the `relook`
command with a crash at `BOUNDARY`.
"""

import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from relook.testing.crash_sweep import (
    CrashSweepError,
    TrialResult,
    inject_crash_at,
    sweep_crash_boundaries,
)
from relook.testing.script_controller import ScriptController

PROVIDER_NAME = "scripted"
COMPARED_REPORT_KEYS = ("status", "outcome", "findings", "reviewed", "unread")


def sweep_command(
    arguments: Sequence[str],
    repository: Path,
    script: str,
    *,
    first_boundary: int = 0,
    stride: int = 1,
) -> int:
    """Crash `relook` at each boundary, repeat the command, and return the number of crashes.

    `arguments` start a mode in `repository`. They can name the provider "scripted", whose replies
    come from `script`. Each trial has its own state directory, cache and config file.
    `first_boundary` and `stride` are those of `sweep_crash_boundaries`.

    Raises `CrashSweepError` if a crash changes the exit code, the calls or the reported result, or
    if the command has no report.
    """
    run_trial = partial(_run_trial, arguments, repository, script)
    return sweep_crash_boundaries(run_trial, first_boundary, stride)


def _run_trial(
    arguments: Sequence[str], repository: Path, script: str, boundary: int | None
) -> TrialResult:
    with tempfile.TemporaryDirectory(prefix="relook-sweep-") as directory_name:
        directory = Path(directory_name)
        controller = ScriptController(directory / "agents")
        controller.write_script(script)
        config_path = directory / "config.toml"
        provider_table = controller.format_provider_table(PROVIDER_NAME, family=PROVIDER_NAME)
        config_path.write_text(provider_table, encoding="utf-8")
        variables = {
            "RELOOK_HOME": str(directory / "state"),
            "RELOOK_CACHE_DIR": str(directory / "cache"),
        }

        def run_module(*module_arguments: str) -> subprocess.CompletedProcess[str]:
            return subprocess.run(
                [sys.executable, "-P", "-m", *module_arguments],
                cwd=repository,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                check=False,
            )

        command = [*arguments, f"--config={config_path}"]
        program = ["relook"] if boundary is None else [__name__, str(boundary)]
        result = run_module(*program, *command)
        if has_crashed := result.returncode == -signal.SIGKILL:
            result = run_module("relook", *command)
        report_result = run_module("relook", "report", "--format=json")
        if not report_result.stdout:
            raise CrashSweepError(
                f"the command exited with code {result.returncode} and has no report:\n"
                f"{result.stderr}{report_result.stderr}",
                code="sweep-command-failed",
            )
        report = json.loads(report_result.stdout)
        calls = sorted(json.dumps([call["role"], call["task"]]) for call in controller.list_calls())
        reported = {key: report[key] for key in COMPARED_REPORT_KEYS}
        return TrialResult(has_crashed, (result.returncode, calls, reported))


if __name__ == "__main__":
    inject_crash_at(int(sys.argv.pop(1)))
    runpy.run_module("relook", run_name="__main__")
