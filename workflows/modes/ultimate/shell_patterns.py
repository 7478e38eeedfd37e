"""Recognizes shell commands that cannot fail, and the scripts that a command runs."""

import re

_ENDS_WITH_SUCCESS = re.compile(r"(?:^|\|\||;)\s*(?:true|:|exit 0|(?:echo|printf)\b[^|&;]*)[\s;]*$")
_ENDS_WITH_FILTER = re.compile(r"(?s)^(?!.*pipefail).*\|&?\s*(?:tail|head|tee|cat)\b[^|;)`'\"]*$")
# The word at the start of a command, or after an interpreter and its options.
_EXECUTED_PATH = re.compile(
    r"(?:^\s*|[;&|(]\s*|\b(?:(?:ba|z)?sh|python[\d.]*|node|ruby|perl)(?: +-\w+)* +)"
    r"(?=(?:\./)?([\w./-]+))"
)


def is_always_successful(command: str) -> bool:
    """Return whether `command` exits with 0 in any case, as `pytest || true` does."""
    return bool(_ENDS_WITH_SUCCESS.search(command))


def is_exit_code_masked(command: str) -> bool:
    """Return whether a final filter determines the exit code, as in `pytest | tail`."""
    return bool(_ENDS_WITH_FILTER.search(command))


def list_executed_paths(command: str) -> list[str]:
    """Return the programs and scripts that `command` runs, without a leading `./`."""
    return _EXECUTED_PATH.findall(command)
