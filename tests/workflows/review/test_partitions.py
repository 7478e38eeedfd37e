from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from relook.workflows.review.partitions import (
    MAX_PARTITION_SIZE,
    SPAN_OVERLAP_LINES,
    Size,
    partition_files,
)

PATHS = st.lists(st.sampled_from("abc"), min_size=1, max_size=4).map("/".join)
SIZES = st.builds(
    lambda line_count, width: Size(line_count, line_count * width),
    st.integers(1, 5000),
    st.integers(1, 300),
)


@given(st.dictionaries(PATHS, SIZES, max_size=20))
def test_partition_files_bounds_size_and_covers_every_line(sizes):
    partitions = partition_files(sizes)
    assert all(partition.size.is_within(MAX_PARTITION_SIZE) for partition in partitions)
    assert partitions == partition_files(dict(reversed(sizes.items())))
    for path, size in sizes.items():
        spans = [partition.span for partition in partitions if path in partition.files]
        if size.is_within(MAX_PARTITION_SIZE):
            assert spans == [None]
        else:
            assert (spans[0][0], spans[-1][1]) == (1, size.lines)
            assert all(previous[0] < span[0] <= previous[1] for previous, span in pairwise(spans))


def test_partition_files_keeps_directory_together_when_it_fits():
    sizes = dict.fromkeys(["a.py", "b/x.py", "b/y.py", "c.py"], Size(900, 900))
    assert [partition.files for partition in partition_files(sizes)] == [
        ("a.py", "c.py"),
        ("b/x.py", "b/y.py"),
    ]


def test_partition_files_overlaps_consecutive_spans():
    first, second = (partition.span for partition in partition_files({"big.py": Size(3000, 3000)}))
    assert first[1] - second[0] + 1 == SPAN_OVERLAP_LINES


def test_partition_files_gives_one_span_to_oversized_line():
    assert [partition.span for partition in partition_files({"min.js": Size(1, 900_000)})] == [
        (1, 1)
    ]
