"""Divides files into partitions that are small enough for one worker to read closely."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import NamedTuple, Self

from relook.engine.values import Value, replace_fields
from relook.workflows.core.text import format_count

# The lines that adjacent spans of one file share, so that a defect at a boundary is seen whole.
SPAN_OVERLAP_LINES = 50
# Only this many of the latest partitions take more files. That keeps related files together, and
# the running time linear.
OPEN_PARTITION_COUNT = 16


class Size(NamedTuple):
    lines: int
    bytes: int

    def add_sizes(self, *others: Size) -> Size:
        return Size(*map(sum, zip(self, *others, strict=True)))

    def is_within(self, limit: Size) -> bool:
        return self.lines <= limit.lines and self.bytes <= limit.bytes


MAX_PARTITION_SIZE = Size(lines=2000, bytes=200 << 10)
MAX_LINE_BYTES = 100 << 10  # A span has whole lines, so a file with a longer one is not reviewed.


class Partition(Value):
    files: tuple[str, ...]
    size: Size
    span: tuple[int, int] | None = None  # The first and last line, if one large file is split.

    @property
    def title(self) -> str:
        first, *others = self.files
        return f"{first} and {format_count(len(others), 'other file')}" if others else first

    def select_files(self, paths: Collection[str]) -> Self:
        """Return a copy without the files that are not in `paths`. It keeps its `size`."""
        return replace_fields(self, files=tuple(path for path in self.files if path in paths))


@dataclass(slots=True)
class _OpenPartition:
    files: list[str]
    lines: int
    bytes: int


def partition_files(
    sizes: Mapping[str, Size],
    limit: Size = MAX_PARTITION_SIZE,
    measure_lines: Callable[[str], Sequence[int]] | None = None,
) -> list[Partition]:
    """Partition the files in `sizes`, keeping each directory together if it is within `limit`.

    Only a file that exceeds `limit` by itself is split into spans. `measure_lines(path)` returns
    the size in bytes of each of its lines; without it, they are assumed to be equally long.
    """
    open_partitions: list[_OpenPartition] = []
    spans: list[Partition] = []
    for paths, size in _group_by_directory(sizes, limit):
        max_lines, max_bytes = limit.lines - size.lines, limit.bytes - size.bytes
        if max_lines < 0 or max_bytes < 0:
            file_spans = list(_split_evenly(paths[0], size, limit))
            line_sizes = measure_lines(paths[0]) if measure_lines else ()
            if any(_sum_span_bytes(span, line_sizes) > limit.bytes for span in file_spans):
                file_spans = list(_split_by_line_sizes(paths[0], line_sizes, limit))
            spans += file_spans
            continue
        for partition in open_partitions[-OPEN_PARTITION_COUNT:]:
            if partition.lines <= max_lines and partition.bytes <= max_bytes:
                partition.files += paths
                partition.lines += size.lines
                partition.bytes += size.bytes
                break
        else:
            open_partitions.append(_OpenPartition(paths, *size))
    whole_files = [
        Partition(files=tuple(partition.files), size=Size(partition.lines, partition.bytes))
        for partition in open_partitions
    ]
    return whole_files + spans


def _group_by_directory(sizes: Mapping[str, Size], limit: Size) -> Iterator[tuple[list[str], Size]]:
    """Yield the largest subtrees that are within `limit`, and each remaining file by itself."""
    totals = _sum_directory_sizes(sizes)
    subtree_roots = {
        directory: next(
            (root for root in _iter_ancestors(directory) if totals[root].is_within(limit)), None
        )
        for directory in totals
    }
    # With this key, the files of a directory are adjacent.
    paths = sorted(sizes, key=lambda path: path.replace("/", "\0"))
    for root, members in groupby(paths, lambda path: subtree_roots.get(path.rpartition("/")[0])):
        if root:
            yield list(members), totals[root]
        else:
            yield from (([path], sizes[path]) for path in members)


def _sum_directory_sizes(sizes: Mapping[str, Size]) -> dict[str, Size]:
    """Return the size of each directory, including its subdirectories."""
    sizes_by_directory: dict[str, list[Size]] = defaultdict(list)
    for path, size in sizes.items():
        sizes_by_directory[path.rpartition("/")[0]].append(size)
    totals: dict[str, Size] = {}
    for directory, file_sizes in sizes_by_directory.items():
        size = Size(0, 0).add_sizes(*file_sizes)
        for ancestor in _iter_ancestors(directory):
            totals[ancestor] = size.add_sizes(totals.get(ancestor, Size(0, 0)))
    return totals


def _iter_ancestors(directory: str) -> Iterator[str]:
    """Yield `a`, `a/b` and `a/b/c` for `a/b/c`."""
    names = directory.split("/") if directory else []
    return accumulate(names, lambda parent, name: f"{parent}/{name}")


def _split_evenly(path: str, size: Size, limit: Size) -> Iterator[Partition]:
    max_lines = max(1, min(limit.lines, size.lines * limit.bytes // max(1, size.bytes)))
    overlap = min(SPAN_OVERLAP_LINES, max_lines // 10)
    span_count = max(1, math.ceil((size.lines - overlap) / (max_lines - overlap)))
    step = math.ceil((size.lines - overlap) / span_count)
    for first_line in range(1, max(1, size.lines - overlap) + 1, max(1, step)):
        last_line = min(size.lines, first_line + step + overlap - 1)
        line_count = last_line - first_line + 1
        span_size = Size(line_count, size.bytes * line_count // max(1, size.lines))
        yield Partition(files=(path,), size=span_size, span=(first_line, last_line))


def _sum_span_bytes(partition: Partition, line_sizes: Sequence[int]) -> int:
    first_line, last_line = partition.span or (1, None)
    return sum(line_sizes[first_line - 1 : last_line])


def _split_by_line_sizes(path: str, line_sizes: Sequence[int], limit: Size) -> Iterator[Partition]:
    """Yield spans that are each as long as `limit` allows, and at least one line."""
    offsets = [0, *accumulate(line_sizes)]
    start = stop = 0
    while stop < len(line_sizes):
        if offsets[stop + 1] - offsets[start] > limit.bytes:
            start = stop  # The overlap would leave no room for the next line.
        max_stop = bisect_right(offsets, offsets[start] + limit.bytes) - 1
        stop = max(stop + 1, min(max_stop, start + limit.lines))
        size = Size(stop - start, offsets[stop] - offsets[start])
        yield Partition(files=(path,), size=size, span=(start + 1, stop))
        start = stop - min(SPAN_OVERLAP_LINES, size.lines // 10)
