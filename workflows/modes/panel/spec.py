"""The specification of a panel's task: a job.json, or the equivalent built from options."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from relook.engine.errors import InvalidRequestError
from relook.engine.values import Text, Value
from relook.workflows.core.input_files import parse_json, read_text

BOTTOM_UP_LENS = "bottom-up from the code"
TOP_DOWN_LENS = "top-down from the contract"
DEFAULT_PROBLEM = "Find correctness defects: inputs or sequences for which the code goes wrong."


def _normalize_entry(entry: str) -> str:
    path = entry.replace("\\", "/")
    components = [component for component in path.split("/") if component not in ("", ".")]
    if re.match(r"/|[A-Za-z]:", path) or ".." in components or not components:
        raise ValueError(f"{entry!r} must be a path below `root`, and relative to it")
    if re.search(r"[*?\[\x00]", path):
        raise ValueError(f"{entry!r} is a pattern; name a file, or a directory with a trailing /")
    return "/".join(components) + ("/" if path.endswith("/") else "")


# The relative path of a file or, with a trailing slash, of a directory.
PathEntry = Annotated[str, AfterValidator(_normalize_entry)]
PathEntries = Annotated[tuple[PathEntry, ...], Field(min_length=1)]
Lenses = Annotated[tuple[Text, ...], Field(min_length=2)]


def iter_matching_entries(path: str) -> Iterator[str]:
    """Yield each entry that matches `path`: the path itself, then its ancestor directories."""
    yield path
    while path := path.rpartition("/")[0]:
        yield f"{path}/"


def matches_entries(path: str, entries: Collection[str]) -> bool:
    """Return whether `entries` has `path` or one of its ancestor directories."""
    return bool(entries) and any(entry in entries for entry in iter_matching_entries(path))


class Subject(Value):
    """An item of `areas` in job.json: files that are reviewed together."""

    name: Text
    paths: tuple[PathEntry, ...]
    also_read: tuple[PathEntry, ...] = ()
    lenses: Lenses | None = None
    remainder: StrictBool = False


class PanelSpec(Value):
    """The field names are the keys of job.json."""

    problem: Text
    root: str
    exclude: tuple[PathEntry, ...]
    partition: Literal["file", "subject"]
    lenses: Lenses
    areas: Annotated[tuple[Subject, ...], Field(min_length=1)] | None = None
    files: PathEntries | None = None
    coverage: StrictBool = True
    support: PathEntries | None = None

    def iter_entries(self) -> Iterator[tuple[str, str]]:
        """Yield the key and the entry for every path in the specification."""
        for key in ("exclude", "files", "support"):
            yield from ((key, entry) for entry in getattr(self, key) or ())
        for subject in self.areas or ():
            key = f"area {subject.name!r}"
            yield from ((key, entry) for entry in (*subject.paths, *subject.also_read))

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if (self.partition == "subject") != bool(self.areas):
            raise ValueError("`areas` is required if `partition` is subject, and invalid otherwise")
        subjects = self.areas or ()
        if sum(subject.remainder for subject in subjects) > 1:
            raise ValueError("only one of the `areas` can be the `remainder`")
        for subject in subjects:
            if not subject.paths and not subject.remainder:
                raise ValueError(
                    f"area {subject.name!r} has no `paths`, and is not the `remainder`"
                )
        for path in self.files or ():
            if path.endswith("/") or ".git" in path.lower().split("/"):
                raise ValueError(f"`files` takes single files outside .git, not {path!r}")
        _validate_distinct_names(subject.name for subject in subjects)
        _validate_distinct_names(sorted({entry for _, entry in self.iter_entries()}))
        return self


def _validate_distinct_names(names: Iterable[str]) -> None:
    """Raise `ValueError` if two `names` differ at most in case or in a trailing slash."""
    names_by_key: dict[str, str] = {}
    for name in names:
        key = name.casefold().rstrip("/")
        if key in names_by_key:
            raise ValueError(f"{names_by_key[key]!r} and {name!r} could be the same; remove one")
        names_by_key[key] = name


def load_spec(path: Path) -> PanelSpec:
    """Read and validate the job.json at `path`."""
    spec = parse_json(PanelSpec, read_text(path), str(path))
    if "\0" in spec.root or not Path(spec.root).is_absolute():
        raise InvalidRequestError(
            f"{path}: root must be an absolute path, not {spec.root!r}", code="invalid-root"
        )
    if ".git" in Path(spec.root).resolve().parts:
        raise InvalidRequestError(
            f"{path}: root {spec.root!r} is inside a git directory; name the source directory",
            code="invalid-root",
        )
    return spec


def create_default_spec(root: Path, problem: str | None) -> PanelSpec:
    """Return the specification of a command that has no `--job`."""
    return PanelSpec(
        problem=problem or DEFAULT_PROBLEM,
        root=str(root),
        exclude=(),
        partition="file",
        lenses=(BOTTOM_UP_LENS, TOP_DOWN_LENS),
    )
