"""Detects a repair that cannot have fixed a finding, since it changes only comments or spacing."""

from collections.abc import Collection
from pathlib import PurePosixPath

from relook.workflows.core.context import AnyContext
from relook.workflows.core.text import split_source_lines
from relook.workflows.findings.model import Finding
from relook.workflows.modes.gate.lexing import detect_language
from relook.workflows.modes.gate.normalization import NormalizedSource, normalize_source


def is_cosmetic_repair(
    context: AnyContext, old_commit: str, new_commit: str, finding: Finding, paths: Collection[str]
) -> bool:
    """Return whether the change to each of `paths` is cosmetic with respect to `finding`.

    `paths` must all differ between the two commits.
    """
    patches = context.get_patches(old_commit, new_commit)
    for path in paths:
        patch_header = patches.get(path, "").partition("\n@@")[0]
        if "\nold mode " in patch_header:
            return False
        old_content = context.workspace.read_file(old_commit, path)
        new_content = context.workspace.read_file(new_commit, path)
        quoted_lines = range(0)
        if path == finding.file:
            if _contains_quote(old_content, finding):
                quoted_lines = range(finding.line_start, finding.line_end + 1)
            elif _contains_quote(new_content, finding):
                return False  # It restores what the candidate deleted, which may be a comment.
        if not is_cosmetic_change(path, old_content, new_content, quoted_lines):
            return False
    return True


def _contains_quote(content: bytes | None, finding: Finding) -> bool:
    return finding.quote in "\n".join(split_source_lines(content or b""))


def is_cosmetic_change(
    path: str, old_content: bytes | None, new_content: bytes | None, quoted_lines: range
) -> bool:
    """Return whether only spacing changed, or comments other than those on `quoted_lines`.

    A content is None if `path` is not a regular file in that version. `quoted_lines` are line
    numbers in `old_content`. A finding may be about a comment, so editing one there is a repair.
    """
    # A deletion, or a change of a link or of the file's mode.
    if new_content is None or new_content == old_content:
        return False
    if b"\0" in new_content:  # In a binary file, every byte is significant.
        return False
    old_text = (old_content or b"").decode(errors="surrogateescape")
    new_text = new_content.decode(errors="surrogateescape")
    language = detect_language(path, old_text or new_text)
    old, new = normalize_source(old_text, language), normalize_source(new_text, language)
    if old.code != new.code:
        return False
    if old_content is None:
        # A marker file has an effect without any code.
        return bool(new.comments) and PurePosixPath(path).name != "__init__.py"
    return not _is_quoted_comment_edited(old, new, quoted_lines)


def _is_quoted_comment_edited(
    old: NormalizedSource, new: NormalizedSource, quoted_lines: range
) -> bool:
    old_text, new_text = old.comment_text, new.comment_text
    if old_text == new_text:  # The comments were at most wrapped differently.
        return False
    quoted_comments = {text for number, text in old.comments.items() if number in quoted_lines}
    if any(number in quoted_lines for number in old.code_line_numbers):
        # The finding is probably about that code, so merely extending a comment does not count.
        return any(new_text.count(text) < old_text.count(text) for text in quoted_comments)
    old_lines, new_lines = list(old.comments.values()), list(new.comments.values())
    return any(new_lines.count(text) < old_lines.count(text) for text in quoted_comments)
