"""Measures unified diffs, and formats them for a reviewer."""

from collections.abc import Iterator, Mapping

from relook.adapters.git.unified_diff import parse_hunk_header, parse_hunk_headers
from relook.workflows.review.partitions import Partition, Size


def format_partition_diff(partition: Partition, patches: Mapping[str, str]) -> str:
    """Return the diff of `partition`, with each line's number in the new file before it."""
    first_line, last_line = partition.span or (1, None)
    return "\n".join(
        line
        for path in partition.files
        for line in list(_add_line_numbers(patches[path]))[first_line - 1 : last_line]
    )


def measure_patch(patch: str) -> Size:
    return Size(len(_split_patch(patch)), len(patch.encode()))


def measure_patch_lines(patch: str) -> list[int]:
    """Return the size in bytes of each line that `measure_patch` counts, with its newline."""
    return [len(line.encode()) + 1 for line in _split_patch(patch)]


def list_hunk_lines(patch: str) -> list[int]:
    """Return the numbers of the lines of the new file that `patch` shows."""
    return [*hunk for hunk in _list_hunk_ranges(_split_patch(patch))]


def _list_hunk_ranges(lines: list[str]) -> list[range]:
    return [header.new_line_numbers for header in parse_hunk_headers(lines)]


def _add_line_numbers(patch: str) -> Iterator[str]:
    lines, line_number = _split_patch(patch), None
    max_line_number = max((hunk.stop for hunk in _list_hunk_ranges(lines)), default=0)
    width = len(str(max_line_number)) + 1  # Padding costs tokens on every line.
    for line in lines:
        if header := parse_hunk_header(line):
            line_number = header.new_start
        if header or line_number is None:
            yield line
        elif line.startswith(("+", " ")):
            yield f"{line_number:<{width}}{line}"
            line_number += 1
        else:
            yield f"{'':{width}}{line}"


def _split_patch(patch: str) -> list[str]:
    """Return its lines, without the blob ids, which are of no use to a reviewer."""
    return [line for line in patch.removesuffix("\n").split("\n") if not line.startswith("index ")]
