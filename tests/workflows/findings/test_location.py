import pytest

from relook.workflows.findings.location import locate_quote
from tests.workflows.findings.common import SOURCE_LINES, make_finding


@pytest.mark.parametrize(
    ("claimed", "expected"),
    [
        ((5, 5, "return   items[1]"), (5, 5, "exact")),
        ((1, 5, "def first(items):\nreturn items[1]"), (1, 5, "exact")),
        ((2, 2, "return None\nreturn items[1]"), (3, 5, "moved")),
        ((90, 90, "return None"), (10, 10, "moved")),
        ((5, 4, "items[1]"), (5, 5, "moved")),
        ((5, 5, "return items[2]"), (5, 5, "not-found")),
        ((11, 99, ""), (11, 11, "not-found")),
    ],
)
def test_locate_quote_replaces_quote_with_source_lines(claimed, expected):
    finding, location = locate_quote(make_finding(*claimed), SOURCE_LINES)
    assert (finding.line_start, finding.line_end, location.quote_check) == expected
    assert finding.quote == "\n".join(SOURCE_LINES[finding.line_start - 1 : finding.line_end])


@pytest.mark.parametrize("line", [0, -1, 12])
def test_locate_quote_returns_none_when_lines_and_quote_are_missing(line):
    assert locate_quote(make_finding(line, line, "invented"), SOURCE_LINES) is None
