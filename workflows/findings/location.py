"""Checks a finding's quote against the pinned commit, and records where the code really is."""

import posixpath
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

from relook.adapters.git.notebooks import NOTEBOOK_SUFFIX, encode_quote
from relook.engine.values import Value, replace_fields
from relook.workflows.core.agent_job import ParsedReply
from relook.workflows.core.context import AnyContext
from relook.workflows.core.text import normalize_whitespace, split_code_lines, split_source_lines
from relook.workflows.findings.model import Finding
from relook.workflows.findings.related_changes import compare_blocks, hash_blocks
from relook.workflows.findings.removals import ChangedLines, strip_diff_markers
from relook.workflows.findings.surroundings import hash_surroundings

MAX_QUOTED_LINES = 40

QuoteCheck = Literal["exact", "moved", "not-found"]
_NumberedLines = Sequence[tuple[int, str]]


class RemovedLines(Value):
    """A range of lines in the base of a change, of which the change deleted some or all."""

    file: str
    line_start: int
    line_end: int

    def describe_removal(self) -> str:
        last_line = f"-{self.line_end}" if self.line_end > self.line_start else ""
        source_location = f"{self.file}:{self.line_start}{last_line}"
        return f"the quote is {source_location} before the change, which deleted code there"


class QuoteLocation(Value):
    """What the pinned commit shows about the code that a finding quotes."""

    quote_check: QuoteCheck
    context_lines: tuple[str, str]  # The nearest lines of code above and below.
    is_unique: bool  # The quoted code occurs only once in its file.
    occurrence_index: int = 0  # Among the occurrences that have the same context lines.
    surroundings_digest: str = ""  # Of the quote and related code. Empty if it is unknown.
    # Set if the quote is from the base, which the other fields then describe. The finding's own
    # lines are the position of the deletion in the new file, unless the whole file was deleted.
    removed_from: RemovedLines | None = None

    def to_task_fields(self) -> dict[str, str]:
        """Return the keys that tell a worker how a finding's quote relates to its tree."""
        fields: dict[str, str] = {"quote_check": self.quote_check}
        if self.removed_from:
            fields["deleted"] = self.removed_from.describe_removal()
        return fields


# For a finding that is about no particular lines.
NO_LOCATION = QuoteLocation(quote_check="exact", context_lines=("", ""), is_unique=False)

type LocatedFinding[FindingT: Finding = Finding] = tuple[FindingT, QuoteLocation]


class FindingLocator:
    """Locates findings in `commit`, or in the code that it deleted from `base`."""

    def __init__(self, context: AnyContext, commit: str, base: str | None = None) -> None:
        self._context, self._commit, self._base = context, commit, base

    def locate_all[FindingT: Finding](
        self, findings: Sequence[FindingT]
    ) -> list[LocatedFinding[FindingT] | str]:
        """Return each of `findings` with its location, or else the reason why it has none."""
        paths = [posixpath.normpath(finding.file) for finding in findings]
        contents = self._context.workspace.read_files(self._commit, paths)
        return [
            self._locate_finding(replace_fields(finding, file=path), content)
            for finding, path, content in zip(findings, paths, contents, strict=True)
        ]

    @cached_property
    def _old_paths(self) -> dict[str, str]:
        """The path in the base of each renamed file, by its new path."""
        workspace = self._context.workspace
        changes = workspace.list_changes(self._base, self._commit) if self._base else []
        return {change.path: change.old_path for change in changes if change.old_path}

    def _locate_finding[FindingT: Finding](
        self, finding: FindingT, content: bytes | None
    ) -> LocatedFinding[FindingT] | str:
        lines = None if content is None else split_source_lines(content)
        if lines is None:
            new_paths = (new for new, old in self._old_paths.items() if old == finding.file)
            if new_path := next(new_paths, None):
                finding = replace_fields(finding, file=new_path)
                lines = self._context.read_lines(self._commit, new_path)
        if lines is None and self._read_old_lines(finding.file) is None:
            return f"a finding names {finding.file!r}, which is not a file in the tree"

        located = self._locate_in_change(finding, lines)
        for quote in _list_quote_variants(finding):
            if _is_quote_found(located):
                break
            relocated = self._locate_in_change(replace_fields(finding, quote=quote), lines)
            located = relocated if _is_quote_found(relocated) else located
        if not located:
            return f"{finding.source_location}: the file has neither those lines nor that quote"
        return self._add_related_edits(located, lines or ())

    def _add_related_edits[FindingT: Finding](
        self, located: LocatedFinding[FindingT], lines: Sequence[str]
    ) -> LocatedFinding[FindingT]:
        """Extend the digest of the surroundings with the run's related edits to other files."""
        finding, location = located
        original_commit = self._context.config.target.head
        if self._commit == original_commit:
            return located
        blocks = compare_blocks(self._context, original_commit, self._commit).find_related_blocks(
            finding.file, lines, finding.line_start, finding.line_end
        )
        edits_digest = hash_blocks(block for block in blocks if block.path != finding.file)
        digest = location.surroundings_digest + edits_digest
        return finding, replace_fields(location, surroundings_digest=digest)

    def _read_old_lines(self, path: str) -> list[str] | None:
        if self._base is None:
            return None
        return self._context.read_lines(self._base, self._old_paths.get(path, path))

    def _locate_in_change[FindingT: Finding](
        self, finding: FindingT, new_lines: Sequence[str] | None
    ) -> LocatedFinding[FindingT] | None:
        """Choose between the new file and the deleted lines. A deleted file has no `new_lines`."""
        present = None if new_lines is None else locate_quote(finding, new_lines)
        if self._base is None or (present and present[1].quote_check == "exact"):
            return present
        if (old_lines := self._read_old_lines(finding.file)) is None:
            return present
        old_path = self._old_paths.get(finding.file, finding.file)
        if new_lines is None:
            deleted = locate_quote(finding, old_lines)
            return _mark_removed(deleted, old_path) if deleted else None

        patch = self._context.get_patches(self._base, self._commit).get(finding.file, "")
        changed_lines = ChangedLines.from_patch(patch)
        if not (removed := _locate_removed_quote(finding, old_lines, changed_lines)):
            return present
        old_finding, location = _mark_removed(removed, old_path)
        point = changed_lines.find_removal_point(old_finding.line_start, old_finding.line_end)
        line_number = min(point or 1, len(new_lines))
        if present and not _is_quote_found(removed):
            return present
        if present and _is_quote_found(present):
            # The same code may be elsewhere, as in another class, where it is not the defect.
            start, end = present[0].line_start, present[0].line_end
            is_rewritten = not changed_lines.added.isdisjoint(range(start, end + 1))
            is_nearer = abs(start - finding.line_start) < abs(line_number - finding.line_start)
            if is_rewritten or (is_nearer and location.quote_check != "exact"):
                return present
        return replace_fields(old_finding, line_start=line_number, line_end=line_number), location


def locate_findings[FindingT: Finding](
    context: AnyContext,
    parsed: ParsedReply[Any],
    findings: Sequence[FindingT],
    commit: str,
    base: str | None = None,
) -> list[LocatedFinding[FindingT]]:
    """Locate each finding in `commit`, or in the code that it deleted from `base`.

    A finding that cannot be located is rejected through `parsed`.
    """
    located_findings = []
    for result in FindingLocator(context, commit, base).locate_all(findings):
        if isinstance(result, str):
            parsed.reject_item(result)
        else:
            located_findings.append(result)
    return located_findings


def locate_quote[FindingT: Finding](
    finding: FindingT, lines: Sequence[str]
) -> LocatedFinding[FindingT] | None:
    """Return `finding` moved to where its quote is in `lines`, with the quote taken from there.

    Returns None if neither its quote nor its line numbers are in `lines`.
    """
    code = _number_code_lines(lines)
    start, end = finding.line_start, finding.line_end
    quoted_lines = split_code_lines(finding.quote)
    is_in_file = 1 <= start <= min(end, len(lines))
    cited_lines = split_code_lines("\n".join(lines[start - 1 : end]))
    quote_check: QuoteCheck = "exact"
    if not is_in_file or not _contains_in_order(cited_lines, quoted_lines):
        if spans := _find_occurrences(code, quoted_lines):
            quote_check = "moved"
            start, end = min(spans, key=lambda span: abs(span[0] - finding.line_start))
        elif is_in_file:
            quote_check = "not-found"
        else:
            return None

    end = min(end, len(lines))
    quote = "\n".join(lines[start - 1 : min(end, start - 1 + MAX_QUOTED_LINES)])
    line_above = next((text for number, text in reversed(code) if number < start), "")
    line_below = next((text for number, text in code if number > end), "")
    is_unique = len(_find_occurrences(code, split_code_lines(quote))) == 1
    with_context = [line_above, *split_code_lines(quote), line_below]
    identical_spans = [] if is_unique else _find_occurrences(code, with_context)
    location = QuoteLocation(
        quote_check=quote_check,
        context_lines=(line_above, line_below),
        is_unique=is_unique,
        occurrence_index=sum(last_line <= end for _, last_line in identical_spans),
        surroundings_digest=hash_surroundings(lines, start, end),
    )
    return replace_fields(finding, line_start=start, line_end=end, quote=quote), location


def _list_quote_variants(finding: Finding) -> list[str]:
    """Return what the file may have, if the quote was copied from a diff or a notebook's cell."""
    variants = list(filter(None, [strip_diff_markers(finding.quote)]))
    if finding.file.endswith(NOTEBOOK_SUFFIX):
        variants += [*encode_quote(quote) for quote in (finding.quote, *variants)]
    return variants


def _locate_removed_quote[FindingT: Finding](
    finding: FindingT, old_lines: Sequence[str], changed_lines: ChangedLines
) -> LocatedFinding[FindingT] | None:
    """Locate `finding` in `old_lines`, in a range that includes a removed line."""
    located = locate_quote(finding, old_lines)
    if located and changed_lines.find_removal_point(located[0].line_start, located[0].line_end):
        return located
    occurrences = _find_occurrences(_number_code_lines(old_lines), split_code_lines(finding.quote))
    if not (spans := [span for span in occurrences if changed_lines.find_removal_point(*span)]):
        return None
    start, end = min(spans, key=lambda span: abs(span[0] - finding.line_start))
    located = locate_quote(replace_fields(finding, line_start=start, line_end=end), old_lines)
    return (located[0], replace_fields(located[1], quote_check="moved")) if located else None


def _mark_removed[FindingT: Finding](
    located: LocatedFinding[FindingT], old_path: str
) -> LocatedFinding[FindingT]:
    finding, location = located
    lines = RemovedLines(file=old_path, line_start=finding.line_start, line_end=finding.line_end)
    return finding, replace_fields(location, removed_from=lines)


def _is_quote_found(located: LocatedFinding | None) -> bool:
    return located is not None and located[1].quote_check != "not-found"


def _number_code_lines(lines: Sequence[str]) -> _NumberedLines:
    """Return the number and normalized text of each line that is not blank."""
    normalized_lines = enumerate(map(normalize_whitespace, lines), 1)
    return [(number, text) for number, text in normalized_lines if text]


def _contains_in_order(lines: Sequence[str], quoted_lines: Sequence[str]) -> bool:
    remaining = iter(lines)
    return bool(quoted_lines) and all(
        any(quoted in line for line in remaining) for quoted in quoted_lines
    )


def _find_occurrences(code: _NumberedLines, quoted_lines: Sequence[str]) -> list[tuple[int, int]]:
    """Return the first and last line number of each run of `code` that contains the quote."""
    if not quoted_lines:
        return []
    return [
        (code[index][0], code[index + len(quoted_lines) - 1][0])
        for index in range(len(code) - len(quoted_lines) + 1)
        if all(quoted in code[index + offset][1] for offset, quoted in enumerate(quoted_lines))
    ]
