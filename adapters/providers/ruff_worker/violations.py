"""Runs ruff on one file, and groups its diagnostics into violations."""

import json
import subprocess
from dataclasses import dataclass, field
from typing import Any

from ruff import find_ruff_bin  # type: ignore[import-untyped]

from relook.adapters.providers.ruff_worker import rules
from relook.adapters.providers.ruff_worker.source import Edit, Position, SourceFile

# The newest version that ruff supports, whatever the project's `requires-python`. Under an older
# target, newer syntax is reported as a syntax error and newer builtins as undefined names.
TARGET_VERSION = "py315"
CHECK_ARGV = (
    find_ruff_bin(),
    "check",
    "--isolated",
    "--no-cache",
    "--exit-zero",
    "--output-format=json",
    f"--target-version={TARGET_VERSION}",
    f"--select={','.join(rules.SELECTED_RULES)}",
    f"--ignore={','.join(rules.IGNORED_RULES)}",
)


@dataclass
class Violation:
    """All diagnostics of one rule for one line range, which is the granularity of a finding."""

    code: str
    line_start: int
    line_end: int
    messages: list[str] = field(default_factory=list)
    fix_message: str | None = None
    edits: list[Edit] = field(default_factory=list)


def find_violations(source: SourceFile) -> list[Violation]:
    """Return the violations in `source`, including at most one syntax error."""
    if source.encoding_error:
        invalid_index = max(0, source.text.find("\ufffd"))
        line = source.text.count("\n", 0, invalid_index) + 1
        return [Violation(rules.SYNTAX_ERROR, line, line, [source.encoding_error])]
    violations: dict[tuple[str, int, int], Violation] = {}
    for diagnostic in _run_ruff(source):
        line_start, line_end = (source.find_nonblank_line(row) for row, _ in _get_span(diagnostic))
        key = (diagnostic["code"], line_start, line_end)
        violation = violations.setdefault(key, Violation(*key))
        violation.messages.append(diagnostic["message"])
        if fix := diagnostic["fix"]:
            violation.fix_message = fix["message"]
            violation.edits += [Edit(*_get_span(edit), edit["content"]) for edit in fix["edits"]]
    # Syntax errors after the first one are often artifacts of the parser's error recovery.
    syntax_errors = [
        violation for violation in violations.values() if violation.code == rules.SYNTAX_ERROR
    ]
    return [violation for violation in violations.values() if violation not in syntax_errors[1:]]


def _run_ruff(source: SourceFile) -> list[dict[str, Any]]:
    # The source goes to stdin, because ruff skips a path that is not UTF-8 with only a warning.
    # The empty environment excludes variables such as RUFF_OUTPUT_FILE.
    result = subprocess.run(
        [*CHECK_ARGV, f"--stdin-filename={source.path}"],
        input=source.text.encode(),
        stdout=subprocess.PIPE,
        env={},
        check=True,
    )
    diagnostics: list[dict[str, Any]] = json.loads(result.stdout)
    return diagnostics


def _get_span(diagnostic_or_edit: dict[str, Any]) -> tuple[Position, Position]:
    start, end = diagnostic_or_edit["location"], diagnostic_or_edit["end_location"]
    return (start["row"], start["column"]), (end["row"], end["column"])
