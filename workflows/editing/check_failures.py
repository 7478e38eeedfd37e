"""Compares two failing runs of one check, to detect an edit that breaks more of it."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Self

from relook.engine.values import Value

MAX_NEW_FAILURE_COUNT = 20
_MAX_LINE_LENGTH = 300

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
# Text that differs between two runs with the same failures.
_VOLATILE_TEXT = re.compile(
    r"""(?<![^\s"'(=])(?:file://)?/(?:[^\n:"']*/trees/[\w-]+/|(?:private/)?(?:tmp|var)/\S*)
    | \b\d{4}-\d\d-\d\d[T ]?[\d:.]* | \b\d\d:\d\d:[\d.]+  # A timestamp.
    | \(?\b\d+(?:\.\d+)?\ ?(?:[mnµ]?s|sec|seconds?)\b\)? | \[\ *\d+%\]  # A duration, or progress.
    | (?<=[A-Za-z]):\d+(?::\d+)? | ^\d+:\d+ | \(\d+(?:,\d+)?\) | \bline\ \d+  # A source position.
    | \b0x[\da-f]+ | \b[\da-f]{12,}\b | (?<=^not\ ok)\ \d+  # An address, a hash or a TAP index.
    | \b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b  # A UUID.
    # A random seed or a process id. After `[` or `_`, it is part of a test's name.
    | (?<![\[\w])(?i:[a-z]*seed|pid|test\.shuffle)(?:\ is|\ was)?["']?[\ :=]+["']?-?
      (?:0x)?[\da-fA-F]+\b
    | (?:(?<=localhost)|(?<=127\.0\.0\.1)):\d+  # An ephemeral port.
    """,
    re.VERBOSE,
)
# A line that names a failed test, or a diagnostic of a compiler or a linter.
_FAILURE_LINE = re.compile(
    r"""\b(?:FAIL|FAILED|FAILURE|ERROR)\b | ^(?:not\ ok|rspec\ |[✕✖✗\xd7●]|-->|Would\ reformat)
    | ^(?:\d+:\d+\ +)?error\b | ^\S+\.\w+(?::\d+:\d+|\(\d+,\d+\)): | ^\S+\.\w+:\d+:\ error
    | ^make.*:\ \*\*\* | ^(?!E\ )(?i:(?:\S+\ +){0,4}\W?fail(?:ed|s)?\b)
    """,
    re.VERBOSE,
)
_FAILURE_COUNT = re.compile(
    r"\b(\d+) (?:tests? |checks? )?(?:fail|error|problem)|\b(?:fail|failures|errors)[=: ] *(\d+)\b",
    re.IGNORECASE,
)
_SUCCESS_LINE = re.compile(r"^(?:ok|✓|✔|PASS)|\b(?:ok|OK|passed|PASSED)\W*$|^\W*$")
_PASS_COUNT = re.compile(r"\b(\d{1,9}) passed\b")
# `pytest -x` runs no further test after this line, and `cargo test` no further target.
_EARLY_STOP_LINE = re.compile(r"^!+ stopping after \d+ failures? !|^error: test failed, to r", re.M)
_PYTEST_MESSAGE = re.compile(r"^((?:FAILED|ERROR) \S+::.*?) - .*")


class FailureSummary(Value):
    """The failures in the output of one run of a check."""

    exit_code: int | None
    failure_count: int  # The sum of the totals that the output states.
    failure_lines: dict[str, int]  # Each normalized line that reports a failure, with its count.
    other_lines: dict[str, int]  # Those that report neither a failure nor a success.
    pass_count: int = 0  # The sum of the totals that the output states.
    has_stopped_early: bool = False  # Whether the test runner omitted tests after a failure.

    @classmethod
    def from_output(cls, output: str, exit_code: int | None) -> Self:
        failure_count = 0
        failure_lines: Counter[str] = Counter()
        other_lines: Counter[str] = Counter()
        text = _ESCAPE_SEQUENCE.sub("", output)
        for raw_line in text.splitlines():
            line = _PYTEST_MESSAGE.sub(r"\1", raw_line.strip()[:_MAX_LINE_LENGTH])
            normalized_line = " ".join(_VOLATILE_TEXT.sub("", line).split())
            if _SUCCESS_LINE.match(line):
                continue
            if counts := _FAILURE_COUNT.findall(normalized_line):
                failure_count += sum(int(prefix or suffix) for prefix, suffix in counts)
            elif _FAILURE_LINE.search(line):
                failure_lines[normalized_line] += 1
            elif not _SUCCESS_LINE.search(normalized_line):
                other_lines[normalized_line] += 1
        return cls(
            exit_code=exit_code,
            failure_count=failure_count,
            failure_lines=failure_lines,
            other_lines=other_lines,
            pass_count=sum(map(int, _PASS_COUNT.findall(text))),
            has_stopped_early=bool(_EARLY_STOP_LINE.search(text)),
        )

    @property
    def has_known_format(self) -> bool:
        """Whether the output identifies its failures."""
        return bool(self.named_failures)

    @property
    def named_failures(self) -> set[str]:
        """The failure lines, except the last line of `make`, which identifies no failure."""
        return {line for line in self.failure_lines if not line.startswith("make")}


def find_new_failures(before: FailureSummary, after: FailureSummary) -> tuple[str, ...]:
    """Return the failures that `after` has and `before` does not, up to `MAX_NEW_FAILURE_COUNT`."""
    if _has_reached_omitted_tests(before, after):
        return ()
    return tuple(_iter_new_failures(before, after))[:MAX_NEW_FAILURE_COUNT]


def _has_reached_omitted_tests(before: FailureSummary, after: FailureSummary) -> bool:
    """Return whether `after` passed the failure at which `before` stopped, and failed later."""
    return (
        before.has_stopped_early
        and after.has_stopped_early
        and after.pass_count > before.pass_count
        and before.has_known_format
        and before.named_failures.isdisjoint(after.named_failures)
    )


def _iter_new_failures(before: FailureSummary, after: FailureSummary) -> Iterator[str]:
    yield from Counter(after.failure_lines) - Counter(before.failure_lines)
    if after.failure_count > before.failure_count:
        yield f"the failure count rose from {before.failure_count} to {after.failure_count}"
    if after.exit_code is None and before.exit_code is not None:
        yield "it did not exit"
    elif after.exit_code and before.exit_code and after.exit_code > before.exit_code:
        yield f"the exit code rose from {before.exit_code} to {after.exit_code}"
    if not after.has_known_format and not after.failure_count:
        # In an unknown format, any new line may report a failure.
        yield from Counter(after.other_lines) - Counter(before.other_lines)
