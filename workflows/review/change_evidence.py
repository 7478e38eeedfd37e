"""Selects the parts of a change that a verifier needs: the diff and the base near each finding."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from relook.adapters.git.unified_diff import parse_hunk_header, parse_hunk_headers
from relook.workflows.core.context import AnyContext
from relook.workflows.findings.location import LocatedFinding
from relook.workflows.review.diffs import format_partition_diff, measure_patch
from relook.workflows.review.partitions import Partition

DIFF_BYTES_PER_FINDING = 12 << 10
MAX_LINE_LENGTH = 500
BASE_CONTEXT_LINE_COUNT = 15  # On each side of a finding.
OMISSION_MARKER = "[...]"

_LINE_NUMBER = re.compile(r"\d+")


class _Line(NamedTuple):
    distance: float  # From the nearest finding, in lines. Lines are selected in this order.
    path: str
    position: int  # In the order of display.
    text: str


def select_change_excerpts(
    context: AnyContext, base: str, commit: str, findings: Sequence[LocatedFinding], max_bytes: int
) -> dict[str, dict[str, str]]:
    """Return `diffs` and `base_excerpts` by path, with at most `max_bytes` in both together."""
    findings_by_file = defaultdict(list)
    for located in findings:
        findings_by_file[located[0].file].append(located)
    patches = context.get_patches(base, commit)
    max_diff_bytes = min(max_bytes * 2 // 3, DIFF_BYTES_PER_FINDING * len(findings))
    diff_lines = [
        *_measure_diff_lines(path, patches, file_findings)
        for path, file_findings in findings_by_file.items()
        if path in patches
    ]
    if not findings_by_file.keys() <= patches.keys():  # The cause must be in another file.
        diff_lines += _list_other_diff_lines(context, patches, findings_by_file, max_diff_bytes)
    base_lines = _measure_base_lines(context, base, commit, findings_by_file)
    return {
        "diffs": _select_lines(diff_lines, max_diff_bytes),
        "base_excerpts": _select_lines(base_lines, max_bytes // 3),
    }


def _measure_base_lines(
    context: AnyContext,
    base: str,
    commit: str,
    findings_by_file: Mapping[str, Sequence[LocatedFinding]],
) -> Iterator[_Line]:
    """Yield the numbered lines that `base` had around each finding, under their current path."""
    patches = context.get_patches(base, commit)
    changes = context.workspace.list_changes(base, commit)
    old_paths = {change.path: change.old_path for change in changes if change.old_path}
    for path, findings in findings_by_file.items():
        if path not in patches:
            continue  # The verifier has the same version in its working directory.
        base_ranges = [_locate_in_base(located, patches[path]) for located in findings]
        for number, text in enumerate(context.read_lines(base, old_paths.get(path, path)) or (), 1):
            if (distance := _measure_distance(number, base_ranges)) <= BASE_CONTEXT_LINE_COUNT:
                yield _Line(distance, path, number, f"{number} {text}")


def _format_diff_lines(path: str, patches: Mapping[str, str]) -> list[str]:
    partition = Partition(files=(path,), size=measure_patch(patches[path]))
    return format_partition_diff(partition, patches).split("\n")


def _measure_diff_lines(
    path: str, patches: Mapping[str, str], findings: Sequence[LocatedFinding]
) -> Iterator[_Line]:
    """Yield each line of the diff of `path`. One without a number is where the last number was."""
    line_ranges = [(finding.line_start, finding.line_end) for finding, _ in findings]
    line_number = 0
    for position, text in enumerate(_format_diff_lines(path, patches)):
        if header := parse_hunk_header(text):
            line_number = header.new_start
        elif number := _LINE_NUMBER.match(text):
            line_number = int(number[0])
        yield _Line(_measure_distance(line_number, line_ranges), path, position, text)


def _list_other_diff_lines(
    context: AnyContext, patches: Mapping[str, str], known_paths: Iterable[str], max_bytes: int
) -> list[_Line]:
    """Return about `max_bytes` of the other files' diffs, the smallest diffs first."""
    lines: list[_Line] = []
    paths = sorted(patches.keys() - set(known_paths), key=lambda path: (len(patches[path]), path))
    for path in paths:
        if max_bytes > 0 and not context.is_excluded(path):
            max_bytes -= len(patches[path])
            numbered_lines = enumerate(_format_diff_lines(path, patches))
            lines += [_Line(float("inf"), path, *pair) for pair in numbered_lines]
    return lines


def _measure_distance(line_number: int, line_ranges: Iterable[tuple[int, int]]) -> int:
    return min(max(first - line_number, line_number - last, 0) for first, last in line_ranges)


def _locate_in_base(located: LocatedFinding, patch: str) -> tuple[int, int]:
    """Return the first and last line of the base that correspond to those of a finding."""
    finding, location = located
    if removed := location.removed_from:
        return removed.line_start, removed.line_end
    offset = 0
    for old_start, old_count, new_start, new_count in parse_hunk_headers(patch.split("\n")):
        if finding.line_start < new_start:
            break
        if finding.line_start < new_start + new_count:
            return old_start, old_start + old_count
        offset = (old_start + old_count) - (new_start + new_count)
    return finding.line_start + offset, finding.line_end + offset


def _select_lines(lines: Iterable[_Line], max_bytes: int) -> dict[str, str]:
    """Return the nearest of `lines` that fit in `max_bytes`, joined by path."""
    selected_lines = []
    for line in sorted(lines, key=lambda line: line.distance):
        text = line.text[:MAX_LINE_LENGTH]
        if text != line.text:
            text += OMISSION_MARKER
        max_bytes -= len(f"{text}\n{OMISSION_MARKER}\n".encode())
        if max_bytes < 0:
            break
        selected_lines.append((line.path, line.position, text))
    texts_by_path: dict[str, list[str]] = defaultdict(list)
    last_positions: dict[str, int] = {}
    for path, position, text in sorted(selected_lines):
        if position - last_positions.get(path, position) > 1:
            texts_by_path[path].append(OMISSION_MARKER)
        texts_by_path[path].append(text)
        last_positions[path] = position
    return {path: "\n".join(texts) for path, texts in texts_by_path.items()}
