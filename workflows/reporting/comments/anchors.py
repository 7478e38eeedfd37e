"""Finds the lines of a pull request's diff that a finding is about."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from relook.adapters.forges.model import Anchor
from relook.adapters.git.unified_diff import DiffLine, FileDiff
from relook.workflows.core.text import normalize_whitespace, split_code_lines
from relook.workflows.reporting.comments.posted_report import PostedFinding


class DiffIndex:
    """The diff of a pull request at its current head.

    `has_same_lines` is whether the findings' line numbers refer to that head. If they do not, a
    finding is located by its quote.
    """

    def __init__(self, file_diffs: Iterable[FileDiff], *, has_same_lines: bool) -> None:
        self._file_diffs = {file_diff.new_path: file_diff for file_diff in file_diffs}
        self._has_same_lines = has_same_lines
        self._new_paths = {diff.old_path: path for path, diff in self._file_diffs.items()}
        self._positions: dict[str, dict[str, list[tuple[list[DiffLine], int]]]] = {}

    def has_file(self, path: str) -> bool:
        return path in self._file_diffs

    def has_quoted_code(self, finding: PostedFinding) -> bool:
        """Return whether each line that `finding` quotes is in its file's hunks, on either side."""
        file_diff = self._file_diffs.get(finding.file)
        hunks = file_diff.hunks if file_diff else ()
        texts = {normalize_whitespace(line.text) for hunk in hunks for line in hunk}
        return texts.issuperset(split_code_lines(finding.quote))

    def find_anchor(self, finding: PostedFinding) -> Anchor | None:
        """Return the lines of `finding` that are in one hunk, or None if the diff has none."""
        if removed := finding.removed_from:
            path = self._new_paths.get(removed.file, removed.file)
            first, last = removed.line_start, removed.line_end
            return self._select_lines(
                path,
                lambda line: line.new_number is None and first <= (line.old_number or 0) <= last,
            )
        if self._has_same_lines:
            first, last = finding.line_start, finding.line_end
            return self._select_lines(
                finding.file, lambda line: first <= (line.new_number or -1) <= last
            )
        return self._search_code(finding.file, finding.quote, finding.line_start, _has_same_code)

    def find_suggestion_anchor(self, finding: PostedFinding) -> Anchor | None:
        """Return the lines that the finding's suggestion replaces, if one hunk has all of them."""
        if not (suggestion := finding.suggestion):
            return None
        original = "\n".join(suggestion.original)
        return self._search_code(finding.file, original, suggestion.line_start, _has_same_text)

    def _select_lines(self, path: str, is_selected: Callable[[DiffLine], bool]) -> Anchor | None:
        if file_diff := self._file_diffs.get(path):
            for hunk in file_diff.hunks:
                if lines := list(filter(is_selected, hunk)):
                    return Anchor(file_diff.old_path, path, lines)
        return None

    def _search_code(
        self,
        path: str,
        code: str,
        expected_line: int,
        is_match: Callable[[Sequence[DiffLine], str], bool],
    ) -> Anchor | None:
        """Return the occurrence of `code` at `expected_line`, or else the only one."""
        if not self.has_file(path):
            return None
        matches = [lines for lines in self._iterate_candidates(path, code) if is_match(lines, code)]
        matches = [lines for lines in matches if lines[0].new_number == expected_line] or matches
        if len(matches) != 1:
            return None
        return Anchor(self._file_diffs[path].old_path, path, matches[0])

    def _iterate_candidates(self, path: str, code: str) -> Iterator[list[DiffLine]]:
        """Yield each range of new lines that has the length and the first line of `code`."""
        if path not in self._positions:
            self._positions[path] = defaultdict(list)
            for hunk in self._file_diffs[path].hunks:
                lines = [line for line in hunk if line.new_number is not None]
                for index, line in enumerate(lines):
                    self._positions[path][normalize_whitespace(line.text)].append((lines, index))
        code_lines = code.split("\n")
        for lines, index in self._positions[path].get(normalize_whitespace(code_lines[0]), ()):
            yield lines[index : index + len(code_lines)]


def _has_same_text(lines: Sequence[DiffLine], code: str) -> bool:
    return "\n".join(line.text for line in lines) == code


def _has_same_code(lines: Sequence[DiffLine], code: str) -> bool:
    code_lines = split_code_lines(code)
    text = "\n".join(line.text for line in lines)
    return bool(code_lines) and split_code_lines(text) == code_lines
