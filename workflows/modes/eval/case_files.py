"""Reads relook's case format, and the label files of AACR-Bench and of Martian's benchmark."""

import posixpath
import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, RootModel, model_validator

from relook.engine.errors import InvalidRequestError
from relook.engine.values import Text, Value
from relook.workflows.core.input_files import parse_json, parse_mapping, parse_toml, read_text
from relook.workflows.modes.eval.config import Label, LabelKind, LineRange

MAX_CASE_FILE_BYTES = 8 << 20
AACR_CREDIT = (
    "Labels: AACR-Bench, by Lei Zhang, Yongda Yu and others, and its annotators"
    " (arXiv:2601.19494, Apache-2.0). These scores are not those of its own scorer."
)
MARTIAN_CREDIT = (
    "Labels: Martian's code review benchmark, which builds on Greptile's and Augment's (MIT)."
    " These scores are not those of its own scorer."
)
# AACR-Bench's rejected comments have the format of its accepted ones, so only the name differs.
_REJECTED_FILE_NAME = re.compile(r"negative|invalid", re.IGNORECASE)
_OPTIONAL_CATEGORIES = ("style", "speculative")  # Martian's default profile omits them.

LineNumber = Annotated[int, Field(ge=1)]
_PullRequestUrl = Annotated[
    str, Field(pattern=r"^https://github\.com/\w[\w-]*/\.?\w[\w.-]*/pull/\d+$")
]


class CaseSpec(NamedTuple):
    """A case whose revisions have not been resolved."""

    id: str
    head: str
    base: str | None  # If None, it is inferred from the pull request's refs.
    labels: tuple[Label, ...]
    intent: str | None = None
    repository: Path | None = None  # If None, it is `github_name` or the user's repository.
    github_name: str | None = None  # As in `owner/name`.
    credit: str | None = None


class _LabelEntry(Value):
    description: str = ""
    file: Text | None = None
    line_start: LineNumber | None = None
    line_end: LineNumber | None = None
    kind: LabelKind = LabelKind.DEFECT

    @model_validator(mode="after")
    def _validate_location(self) -> Self:
        if (self.line_start and not self.file) or (self.line_end and not self.line_start):
            raise ValueError("line_end needs line_start, and line_start needs file")
        if self.line_start and self.line_end and self.line_end < self.line_start:
            raise ValueError(f"line_end {self.line_end} is before line_start {self.line_start}")
        if not self.line_start and not self.description.strip():
            raise ValueError("a label needs file and line_start, or else a description")
        return self

    def to_label(self) -> Label:
        if not (self.file and self.line_start):
            prefix = f"{self.file}: " if self.file else ""
            return Label(description=prefix + self.description, kind=self.kind)
        location = LineRange(
            file=posixpath.normpath(self.file),
            line_start=self.line_start,
            line_end=self.line_end or self.line_start,
        )
        return Label(description=self.description, locations=(location,), kind=self.kind)


class _CaseEntry(Value):
    id: Text
    head: Text
    base: Text | None = None
    repository: Text | None = None
    intent: Text | None = None
    labels: tuple[_LabelEntry, ...] = ()


class _CaseFile(Value):
    cases: tuple[_CaseEntry, ...]


class _PublishedModel(BaseModel):
    """Part of another project's format, of which only the declared keys are read."""

    model_config = ConfigDict(frozen=True, extra="ignore", defer_build=True)


class _AacrComment(_PublishedModel):
    note: str
    path: Text
    side: str | None = None
    from_line: int | None = None
    to_line: int | None = None

    def to_label(self, kind: LabelKind) -> Label:
        """The lines of a comment on the left side are in the base, so a judge matches it."""
        lines = sorted(line for line in (self.from_line, self.to_line) if line and line > 0)
        if self.side == "left" or not lines:
            return Label(description=f"{self.path}: {self.note}", kind=kind)
        location = LineRange(file=self.path, line_start=lines[0], line_end=lines[-1])
        return Label(description=self.note, locations=(location,), kind=kind)


class _AacrPullRequest(_PublishedModel):
    url: _PullRequestUrl = Field(alias="githubPrUrl")
    source_commit: Text  # The base.
    target_commit: Text
    comments: tuple[_AacrComment, ...]


class _MartianComment(_PublishedModel):
    comment: Text
    category: str | None = None

    def to_label(self) -> Label:
        kind = LabelKind.OPTIONAL if self.category in _OPTIONAL_CATEGORIES else LabelKind.DEFECT
        return Label(description=self.comment, kind=kind)


class _MartianPullRequest(_PublishedModel):
    pr_title: str
    url: _PullRequestUrl
    comments: tuple[_MartianComment, ...]


def read_case_file(path: Path) -> list[CaseSpec]:
    """Parse a TOML or JSON file. The keys of a JSON array's first item determine its format."""
    text, name = read_text(path, MAX_CASE_FILE_BYTES), str(path)
    if path.suffix.lower() != ".json":
        return _convert_case_file(parse_toml(_CaseFile, text, name), path)
    match parse_json(RootModel[Any], text, name).root:
        case [{"githubPrUrl": _}, *_] as items:
            return _parse_aacr_bench(items, path)
        case [{"pr_title": _}, *_] as items:
            return _parse_martian(items, path)
        case dict() as values:
            return _convert_case_file(parse_mapping(_CaseFile, values, name), path)
    raise InvalidRequestError(
        f"{name} must have an object with the key `cases`, or the pull requests of AACR-Bench or"
        " of Martian's benchmark",
        code="invalid-value",
    )


def _convert_case_file(case_file: _CaseFile, path: Path) -> list[CaseSpec]:
    return [
        CaseSpec(
            id=entry.id,
            head=entry.head,
            base=entry.base or f"{entry.head}^",
            labels=tuple(label.to_label() for label in entry.labels),
            intent=entry.intent,
            repository=path.parent / entry.repository if entry.repository else None,
        )
        for entry in case_file.cases
    ]


def _parse_aacr_bench(items: object, path: Path) -> list[CaseSpec]:
    kind = LabelKind.REJECTED if _REJECTED_FILE_NAME.search(path.name) else LabelKind.DEFECT
    specs = []
    for item in parse_mapping(RootModel[list[_AacrPullRequest]], items, str(path)).root:
        github_name, number = _split_pull_request_url(item.url)
        spec = CaseSpec(
            id=f"{github_name}#{number}@{item.target_commit[:7]}",
            head=item.target_commit,
            base=item.source_commit,
            labels=tuple(comment.to_label(kind) for comment in item.comments),
            github_name=github_name,
            credit=AACR_CREDIT,
        )
        specs.append(spec)
    return specs


def _parse_martian(items: object, path: Path) -> list[CaseSpec]:
    specs = []
    for item in parse_mapping(RootModel[list[_MartianPullRequest]], items, str(path)).root:
        github_name, number = _split_pull_request_url(item.url)
        spec = CaseSpec(
            id=f"{github_name}#{number}",
            head=f"refs/pull/{number}/head",
            base=None,
            labels=tuple(comment.to_label() for comment in item.comments),
            intent=item.pr_title or None,
            github_name=github_name,
            credit=MARTIAN_CREDIT,
        )
        specs.append(spec)
    return specs


def _split_pull_request_url(url: str) -> tuple[str, str]:
    """Return the `owner/name` of the repository, and the number of the pull request."""
    *_, owner, name, _, number = url.split("/")
    return f"{owner}/{name}", number
