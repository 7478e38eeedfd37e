"""Collects the rules and guidance files that apply to some paths. None comes from the change."""

import posixpath
from collections.abc import Collection, Iterator

from relook.engine.values import Value, replace_fields
from relook.workflows.core.context import GUIDANCE_FILES, AnyContext
from relook.workflows.core.paths import compile_path_matcher
from relook.workflows.core.text import truncate_text

CRITERIA_FILES = (*GUIDANCE_FILES, "REVIEW.md")
MAX_CRITERIA_FILE_BYTES = 32 << 10  # For all the files in one prompt together.


class Criterion(Value):
    """A rule, or the text of the guidance file `source`."""

    source: str | None  # None for a rule of the configuration.
    paths: tuple[str, ...]  # The gitignore patterns of the files that it governs, or none for all.
    text: str


def list_criteria(context: AnyContext, paths: Collection[str]) -> tuple[Criterion, ...]:
    """Return the criteria that govern any of `paths`, the most general first.

    The text that every task has as `guidance` is omitted.
    """
    rules = (
        Criterion(source=None, paths=rule.paths, text=rule.text)
        for rule in context.config.rules
        if not rule.paths or any(map(compile_path_matcher(rule.paths), paths))
    )
    return (*rules, *_fit_files(list(_read_criteria_files(context, paths))))


def _read_criteria_files(context: AnyContext, paths: Collection[str]) -> Iterator[Criterion]:
    directories = {*_iter_parent_directories(path) for path in paths}
    for directory in sorted(directories):
        seen_texts = {""} if directory else {"", (context.read_guidance() or "").strip()}
        for name in CRITERIA_FILES:
            source = posixpath.join(directory, name)
            text = "\n".join(context.read_lines(context.config.target.base, source) or ()).strip()
            if text not in seen_texts:
                seen_texts.add(text)
                patterns = (f"/{directory}/",) if directory else ()
                yield Criterion(source=source, paths=patterns, text=text)


def _iter_parent_directories(path: str) -> Iterator[str]:
    while path:
        path = path.rpartition("/")[0]
        yield path


def _fit_files(criteria: list[Criterion]) -> list[Criterion]:
    """Truncate the longest of `criteria`, so that together they fit the budget."""
    remaining_bytes, fitted = MAX_CRITERIA_FILE_BYTES, {}
    for index, criterion in enumerate(sorted(criteria, key=lambda item: len(item.text))):
        text = truncate_text(criterion.text, remaining_bytes // (len(criteria) - index))
        remaining_bytes = max(0, remaining_bytes - len(text.encode()))
        fitted[criterion.source] = replace_fields(criterion, text=text)
    return [fitted[criterion.source] for criterion in criteria]
