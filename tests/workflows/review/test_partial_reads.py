import pytest

from relook.adapters.providers.base import FileRead
from relook.workflows.review.partial_reads import describe_unread_lines


@pytest.mark.parametrize(
    ("ranges", "expected_gaps"),
    [
        ([], ""),
        ([(1, None)], ""),
        ([(51, 999), (1, 50)], ""),
        ([(1, 0)], "11-100"),
        ([(1, 50)], "51-100"),
        ([(20, 30), (25, 40), (90, None)], "11-19, 41-89"),
    ],
)
def test_describe_unread_lines_lists_gaps_in_required_lines(ranges, expected_gaps):
    file_reads = [FileRead("b.py"), *(FileRead("./a.py", *line_range) for line_range in ranges)]
    assert describe_unread_lines("a.py", range(11, 101), file_reads) == expected_gaps
