"""Detects a command that failed because of the machine, and not because of the code."""

import re

from relook.workflows.core.check_result import NOT_EXECUTABLE_EXIT_CODES
from relook.workflows.findings.import_errors import IMPORT_ERROR, list_missing_modules

_NOT_EXECUTABLE_ERROR = "the command could not be executed"
_FINAL_LINE_COUNT = 5  # The error that ends a command is among this many lines of its output.

_MACHINE_ERRORS = re.compile(
    "command not found|Address already in use|No space left on device|Network is unreachable"
    "|Could not resolve host|failure in name resolution"
    # An agent's sandbox denies sockets, and writes outside the working tree.
    "|[Oo]peration not permitted|[Rr]ead-only file system"
    # `python -m` and `make` report a missing test runner with the exit code of a failing test.
    r"|^\S*python[\d.]*: No module named \S+$|^make.*: \*\*\* .* Error 127$",
    re.MULTILINE,
)
# Go and Cargo download their dependencies during a build, and a sandbox has no network.
_DOWNLOAD_ERRORS = re.compile(
    r"@v\d\S*: (?:Get|reading|module lookup disabled) \S+|\.go:\d+:\d+: module lookup disabled"
    r"|^error: failed to (?:download|get `[\w-]+` as a dependency)",
    re.MULTILINE,
)
_ASSERTION_FAILURES = re.compile(r"\bassertion|^E\s+assert\b|\bexpected\b", re.IGNORECASE)
_ERROR_LINES = re.compile(
    r"^(?:E\s)?\s*[\w.]*(?:Error|Exception)\b|^\W*FAIL|^not ok|\berror(?:\[\w+\]| TS\d+)?:"
)


def find_environment_error(
    exit_code: int | None, output: str, claimed_defect: str = "", quote: str = ""
) -> str | None:
    """Return an error of the environment, other than `claimed_defect`, that may explain a failure.

    `quote` is the code that `claimed_defect` is about.
    Such a run proves nothing about a finding. To disregard a failure, use `find_blocking_error`.
    """
    if exit_code == 0:
        return None
    machine_errors = [*_MACHINE_ERRORS.findall(output), *_DOWNLOAD_ERRORS.findall(output)]
    missing_modules = list_missing_modules(output)
    for error in machine_errors:
        if error.lower() not in claimed_defect.lower() and not IMPORT_ERROR.search(error):
            return str(error)
    for module in missing_modules:
        if not module.is_claimed_defect(claimed_defect, quote):
            return module.message
    if machine_errors or missing_modules:
        return None
    return _NOT_EXECUTABLE_ERROR if exit_code in NOT_EXECUTABLE_EXIT_CODES else None


def find_blocking_error(exit_code: int | None, output: str) -> str | None:
    """Return the error of the environment that ended a command, if `output` has no other failure.

    The result is None for a timeout, where `exit_code` is None, and for a failed import.
    """
    lines = output.strip().splitlines()
    if not exit_code or any(map(_is_code_failure, lines)):
        return None
    for line in lines[-_FINAL_LINE_COUNT:]:
        if (match := _MACHINE_ERRORS.search(line)) and "warn" not in line.lower():
            return match[0]
    return _NOT_EXECUTABLE_ERROR if exit_code in NOT_EXECUTABLE_EXIT_CODES else None


def _is_code_failure(line: str) -> bool:
    if _ASSERTION_FAILURES.search(line):
        return True
    is_error = _ERROR_LINES.search(line) or IMPORT_ERROR.search(line)
    return bool(is_error) and not _MACHINE_ERRORS.search(line)
