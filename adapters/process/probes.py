"""Runs short diagnostic commands, such as `--version`, and caches the results in this process."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

MAX_ERROR_MESSAGE_LENGTH = 300


@dataclass(frozen=True)
class ProbeResult:
    """The result of a diagnostic command. `succeeded` means that it exited with 0."""

    succeeded: bool
    stdout: str = ""
    stderr: str = ""

    @property
    def error_message(self) -> str:
        """The last line of stderr, truncated."""
        last_line = self.stderr.strip().rpartition("\n")[2]
        return last_line[:MAX_ERROR_MESSAGE_LENGTH] or "no error message"


def run_probe(
    argv: Sequence[str], env: Mapping[str, str], timeout_seconds: int = 60
) -> ProbeResult:
    """Run `argv` for at most `timeout_seconds`, or return its cached result.

    A missing program or a timeout gives a failed `ProbeResult`, not an exception.
    """
    return _run_cached_probe(tuple(argv), frozendict(env), timeout_seconds)


@cache
def _run_cached_probe(
    argv: tuple[str, ...], env: frozendict[str, str], timeout_seconds: int
) -> ProbeResult:
    # In the user's checkout, a CLI might load the configuration that is under review.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty_directory:
        try:
            result = subprocess.run(
                argv,
                cwd=empty_directory,
                env={**env, "PWD": empty_directory},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=timeout_seconds,
                check=False,
            )
        except OSError as error:
            return ProbeResult(succeeded=False, stderr=f"{argv[0]}: {error.strerror}")
        except subprocess.TimeoutExpired:
            return ProbeResult(
                succeeded=False, stderr=f"{argv[0]} timed out after {timeout_seconds} s"
            )
    return ProbeResult(result.returncode == 0, result.stdout, result.stderr)
