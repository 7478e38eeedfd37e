"""How often a review's context includes the other file of a bug fix that spans files.

    python -m benchmarks.context_recall REPOSITORY [MAX_COMMIT_COUNT]

For each such commit, one file's part is reverted. That gives a change to one file which breaks
something in the fix's other files. No model is called. The baseline searches for the identifiers
on the changed lines, rarest first, in relook's budget and in the bytes that relook used.
"""

import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.measurement import Measurement
from relook.adapters.git.target import pin_change
from relook.adapters.git.workspace import Workspace
from relook.adapters.symbols.languages import is_code_path
from relook.adapters.symbols.outline import IDENTIFIER
from relook.workflows.core.context import JobContext
from relook.workflows.core.paths import is_test
from relook.workflows.core.run_config import RunConfig
from relook.workflows.core.text import split_source_lines
from relook.workflows.review.diffs import list_hunk_lines
from relook.workflows.review.related_code import MARGIN_LINES
from relook.workflows.review.snippets import (
    MAX_LINE_LENGTH,
    MAX_SNIPPET_BYTES_PER_FILE,
    Snippet,
    find_snippets,
    fit_snippets,
)

DEFAULT_MAX_COMMIT_COUNT = 50
MAX_FILES_PER_COMMIT = 6

_FIX_SUBJECT = re.compile(r"\b(fix(e[sd])?|bug)\b", re.IGNORECASE)
_OTHER_SUBJECT = re.compile(r"typo|lint|doc|comment|format|style|spell|flake|mypy", re.IGNORECASE)


class Outcome(NamedTuple):
    """What one method showed for one reverted file."""

    has_other_file: bool
    has_other_hunk: bool  # A line that the fix's diff shows for another file.
    size_bytes: int


def measure_recall(repository: Path, max_commit_count: int, directory: Path) -> list[Measurement]:
    """Return a row for each method, from the newest fixes of `repository`."""
    clone = directory / "clone"
    subprocess.run(["git", "clone", "-q", "--shared", repository, clone], check=True)
    target = pin_change(directory / "staging", clone, "HEAD", "HEAD~", dirty=False)
    config = RunConfig(target=target, symbol_index_path=str(directory / "index"))
    context = JobContext(config, directory, Workspace(directory / "staging"), {})
    outcomes: dict[str, list[Outcome]] = defaultdict(list)
    fixes = list(_find_fixes(context.workspace, target.head, max_commit_count))
    for commit, paths in fixes:
        fix_patches = context.workspace.get_patches(f"{commit}~", commit)
        for path in paths:
            head, _ = context.workspace.restore_paths(commit, f"{commit}~", path.__eq__)
            other_hunks = {
                other_path: set(list_hunk_lines(fix_patches[other_path]))
                for other_path in paths
                if other_path != path
            }
            for method, snippets in _apply_methods(context, commit, head, path).items():
                outcomes[method].append(_grade_snippets(list(snippets), other_hunks))
    return [
        Measurement(f"Context by {method}, {len(fixes)} fixes", _summarize_outcomes(items))
        for method, items in outcomes.items()
    ]


def _find_fixes(workspace: Workspace, head: str, max_count: int) -> Iterator[tuple[str, list[str]]]:
    """Yield the newest fixes that modify several code files besides tests, with those files."""
    options = ("--no-merges", "--min-parents=1", "--diff-filter=M", "--name-only")
    log = workspace.git.read_text("log", *options, "--format=%x00%H %s", head)
    for record in log.split("\0")[1:]:
        title, *paths = record.splitlines()
        commit, _, subject = title.partition(" ")
        source_paths = [path for path in paths if is_code_path(path) and not is_test(path)]
        is_fix = _FIX_SUBJECT.search(subject) and not _OTHER_SUBJECT.search(subject)
        if max_count and is_fix and 2 <= len(source_paths) <= MAX_FILES_PER_COMMIT:
            max_count -= 1
            yield commit, source_paths


def _apply_methods(
    context: JobContext[RunConfig], base: str, head: str, path: str
) -> dict[str, Iterable[Snippet]]:
    snippets = find_snippets(context, base, head, [path]).get(path, ())
    used_bytes = sum(snippet.size_bytes for snippet in snippets)
    matches = _search_identifiers(context, base, head, path)
    return {
        "relook": snippets,
        "identifier search in as many bytes": fit_snippets(matches, used_bytes),
        "identifier search in the whole budget": fit_snippets(matches, MAX_SNIPPET_BYTES_PER_FILE),
    }


def _search_identifiers(
    context: JobContext[RunConfig], base: str, head: str, path: str
) -> list[Snippet]:
    """Return the first match in each file of each changed identifier, the rarest first."""
    patch_lines = context.get_patches(base, head)[path].partition("\n@@")[2].split("\n")
    # A hunk's header names the enclosing function, so the baseline searches for its callers too.
    changed_lines = [
        patch_lines[0],
        *(line for line in patch_lines if line.startswith(tuple("+-@"))),
    ]
    names = set(IDENTIFIER.findall("\n".join(changed_lines)))
    paths = context.workspace.find_files_with_words(head, sorted(names))
    paths = [other_path for other_path in paths if other_path != path and is_code_path(other_path)]
    matches: dict[str, list[tuple[str, int, list[str]]]] = defaultdict(list)
    for other_path, content in zip(paths, context.workspace.read_files(head, paths), strict=True):
        lines, remaining_names = split_source_lines(content or b""), set(names)
        for index, line in enumerate(lines):
            for name in remaining_names.intersection(IDENTIFIER.findall(line)):
                remaining_names.remove(name)
                start = max(0, index - MARGIN_LINES)
                matches[name].append((other_path, start, lines[start : index + MARGIN_LINES + 1]))
    snippets = {
        (other_path, start): Snippet(
            path=other_path,
            line=start + 1,
            relation="caller",
            symbol=name,
            text="\n".join(line[:MAX_LINE_LENGTH] for line in lines),
        )
        for name in sorted(matches, key=lambda name: (len(matches[name]), name))
        for other_path, start, lines in matches[name]
    }
    return list(snippets.values())


def _grade_snippets(snippets: Sequence[Snippet], other_hunks: dict[str, set[int]]) -> Outcome:
    hits = [snippet for snippet in snippets if snippet.path in other_hunks]
    has_other_hunk = any(
        other_hunks[hit.path].intersection(range(hit.line, hit.line + hit.text.count("\n") + 1))
        for hit in hits
    )
    return Outcome(bool(hits), has_other_hunk, sum(snippet.size_bytes for snippet in snippets))


def _summarize_outcomes(outcomes: Sequence[Outcome]) -> str:
    file_share, hunk_share, mean_bytes = (
        sum(values) / len(outcomes) for values in zip(*outcomes, strict=True)
    )
    return (
        f"of {len(outcomes)} reverts, {file_share:.0%} show another file of the fix and"
        f" {hunk_share:.0%} its hunk, in {mean_bytes:,.0f} bytes on average"
    )


def main(arguments: Sequence[str]) -> None:
    if not 1 <= len(arguments) <= 2:
        sys.exit("usage: python -m benchmarks.context_recall REPOSITORY [MAX_COMMIT_COUNT]")
    max_commit_count = int(arguments[1]) if arguments[1:] else DEFAULT_MAX_COMMIT_COUNT
    with tempfile.TemporaryDirectory() as directory:
        for row in measure_recall(Path(arguments[0]).resolve(), max_commit_count, Path(directory)):
            print(row.format_row())


if __name__ == "__main__":
    main(sys.argv[1:])
