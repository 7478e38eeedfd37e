"""Divides the selected files into partitions, which reports and unit names call areas."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Self, override

from relook.adapters.git.skip_rules import MAX_FILE_SIZE_BYTES
from relook.engine.errors import InvalidRequestError
from relook.engine.values import Value, replace_fields
from relook.workflows.caching.cacheable_job import ReusedResult
from relook.workflows.core.context import JobContext
from relook.workflows.core.paths import is_test
from relook.workflows.modes.panel.config import SLOTS, PanelConfig
from relook.workflows.modes.panel.file_selection import FileSelection
from relook.workflows.modes.panel.related_tests import MAX_RELATED_TESTS, RelatedTestIndex
from relook.workflows.modes.panel.spec import PanelSpec, Subject, matches_entries
from relook.workflows.review.diffs import list_hunk_lines
from relook.workflows.review.partitions import MAX_PARTITION_SIZE, Partition, Size, partition_files

# What a subject's context files must leave of `MAX_PARTITION_SIZE` for the files to review.
MIN_REVIEW_SIZE = Size(lines=100, bytes=4 << 10)


class PanelPartition(Partition):
    """A partition whose `size` includes its `context_files`."""

    id: str
    lenses: tuple[str, ...]
    subject_name: str | None = None
    context_files: tuple[str, ...] = ()  # Read, but not reviewed.
    audited_files: tuple[str, ...] = ()  # The source files whose test coverage is audited.
    test_files: tuple[str, ...] = ()  # The tests of `audited_files`.

    @property
    def span_label(self) -> str:
        """The span, as in `lines 1-2000`, or an empty string for whole files."""
        return "lines {}-{}".format(*self.span) if self.span else ""

    @override
    def select_files(self, paths: Collection[str]) -> Self:
        audited_files = tuple(path for path in self.audited_files if path in paths)
        return replace_fields(super().select_files(paths), audited_files=audited_files)


class PanelScope(Value):
    partitions: tuple[PanelPartition, ...] = ()
    skipped: dict[str, str] = {}  # Path to the rule that excludes it.
    unreadable: dict[str, str] = {}  # The source files that no partition can have.
    reused_results: dict[str, ReusedResult] = {}  # By the unit of the reader.

    @cached_property
    def partition_ids(self) -> dict[str, str]:
        """The id of the first partition that has each file, by path."""
        partition_ids: dict[str, str] = {}
        for partition in self.partitions:
            for path in partition.files:
                partition_ids.setdefault(path, partition.id)
        return partition_ids


def partition_selection(
    context: JobContext[PanelConfig],
    selection: FileSelection,
    excluded_paths: Collection[str] = (),
    first_number: int = 1,
) -> tuple[PanelPartition, ...]:
    """Partition the selected files that are not in `excluded_paths`, numbered from `first_number`.

    Raises `InvalidRequestError` if the job does not fit the tree.
    """
    spec = context.config.job
    audits_coverage = spec.coverage and len(context.config.agent_slots) == len(SLOTS)

    def measure_lines(path: str) -> list[int]:
        lines = context.read_lines(context.config.target.head, path) or ()
        return [len(line.encode()) + 1 for line in lines]

    partitions: list[PanelPartition] = []
    for subject, paths in _assign_subjects(spec, selection.paths).items():
        context_files = _list_context_files(subject, selection.sizes)
        context_size = Size(0, 0).add_sizes(*(selection.sizes[path] for path in context_files))
        limit = Size(
            MAX_PARTITION_SIZE.lines - context_size.lines,
            MAX_PARTITION_SIZE.bytes - context_size.bytes,
        )
        if subject:
            _validate_context_files(spec, subject, paths, context_files, limit)
        sizes = {path: selection.sizes[path] for path in paths if path not in excluded_paths}
        for partition in partition_files(sizes, limit, measure_lines):
            if _is_unchanged_span_of_large_file(context, partition, sizes):
                continue
            audited_files, test_files = (
                _select_audit_files(spec, partition, selection.test_index)
                if audits_coverage
                else ((), ())
            )
            partitions.append(
                PanelPartition(
                    files=partition.files,
                    size=partition.size.add_sizes(context_size),
                    span=partition.span,
                    id=f"area-{first_number + len(partitions):02}",
                    lenses=(subject and subject.lenses) or spec.lenses,
                    subject_name=subject.name if subject else None,
                    context_files=context_files,
                    audited_files=audited_files,
                    test_files=test_files,
                )
            )
    return tuple(partitions)


def _is_unchanged_span_of_large_file(
    context: JobContext[PanelConfig], partition: Partition, sizes: Mapping[str, Size]
) -> bool:
    """Return whether `partition` is outside the diff of a file that is too large to read whole."""
    config, path = context.config, partition.files[0]
    if not (config.base_tree and partition.span and sizes[path].bytes > MAX_FILE_SIZE_BYTES):
        return False
    first_line, last_line = partition.span
    patch = context.get_patches(config.base_tree, config.target.head).get(path, "")
    return not any(first_line <= line <= last_line for line in list_hunk_lines(patch) or [1])


def _assign_subjects(spec: PanelSpec, paths: list[str]) -> dict[Subject | None, list[str]]:
    """Return `paths` by their subject, which is None if `spec` has no subjects."""
    if not spec.areas:
        return {None: paths}
    paths_by_subject: dict[Subject | None, list[str]] = {subject: [] for subject in spec.areas}
    subject_entries = [(subject, set(subject.paths)) for subject in spec.areas]
    remainder = [subject for subject in spec.areas if subject.remainder]
    for path in paths:
        matches = [
            subject for subject, entries in subject_entries if matches_entries(path, entries)
        ]
        owners = matches or remainder
        if not owners:
            raise InvalidRequestError(
                f"no area includes {path}; add it to one, or make one the `remainder`",
                code="file-without-area",
            )
        if len(owners) > 1:
            raise InvalidRequestError(
                f"the areas {owners[0].name!r} and {owners[1].name!r} both include {path}; remove"
                " it from one",
                code="overlapping-areas",
            )
        paths_by_subject[owners[0]].append(path)
    return paths_by_subject


def _list_context_files(subject: Subject | None, sizes: Mapping[str, Size]) -> tuple[str, ...]:
    if not (subject and subject.also_read):
        return ()
    return tuple(path for path in sizes if matches_entries(path, subject.also_read))


def _validate_context_files(
    spec: PanelSpec, subject: Subject, paths: list[str], context_files: tuple[str, ...], limit: Size
) -> None:
    """Validate `also_read`, given the subject's own `paths` and the `limit` that remains."""
    if any(matches_entries(entry, spec.exclude) for entry in subject.also_read):
        problem, code = "is excluded", "context-excluded"
    elif not set(paths).isdisjoint(context_files):
        problem, code = "includes a file of the area itself", "context-in-area"
    elif not MIN_REVIEW_SIZE.is_within(limit):
        problem, code = "is too large to fit beside the files to review", "context-too-large"
    else:
        return
    message = f"area {subject.name!r}: its `also_read` {problem}; remove paths from it"
    raise InvalidRequestError(message, code=code)


def _select_audit_files(
    spec: PanelSpec, partition: Partition, test_index: RelatedTestIndex
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the source files of `partition` whose coverage is audited, and their tests."""
    source_files = tuple(path for path in partition.files if not is_test(path))
    if not spec.areas:
        audited_files = tuple(filter(test_index.has_tests, source_files))
        return audited_files, tuple(test_index.list_tests(audited_files))
    # The user chose each subject's files, so only the tests among those count.
    test_files = tuple(filter(is_test, partition.files))
    return (
        (source_files, test_files[:MAX_RELATED_TESTS]) if source_files and test_files else ((), ())
    )
