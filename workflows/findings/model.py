"""The finding that every mode's reviewers report."""

from enum import StrEnum
from typing import Annotated

from pydantic import BeforeValidator, Field

from relook.workflows.core.replies import ReplyModel


class Severity(StrEnum):
    BLOCKER = "blocker"
    MAJOR = "major"
    MINOR = "minor"
    NIT = "nit"

    @property
    def rank(self) -> int:
        """A sort key, which is 0 for the most severe."""
        return _RANKS[self]


_RANKS = frozendict({severity: rank for rank, severity in enumerate(Severity)})
_SYNONYMS = frozendict(
    {
        Severity.BLOCKER: ("critical", "fatal", "blocking", "p0"),
        Severity.MAJOR: ("high", "error", "severe", "serious", "important", "p1"),
        Severity.MINOR: ("medium", "moderate", "warning", "low", "p2"),
        Severity.NIT: ("info", "informational", "note", "suggestion", "trivial", "nitpick", "p3"),
    }
)


def _normalize_severity(value: object) -> object:
    """Map a term of another severity scale to this one, and ignore case."""
    if not isinstance(value, str):
        return value
    name = value.strip().lower()
    return next((severity for severity, names in _SYNONYMS.items() if name in names), name)


LenientSeverity = Annotated[Severity, BeforeValidator(_normalize_severity)]


class Reproduction(ReplyModel):
    argv: list[str]
    cwd: str = "."
    expect: str = Field("", description="What the run shows if the defect is real")


class Finding(ReplyModel):
    """A claimed defect, with the field names of the worker protocol."""

    file: str = Field(description="Relative to the working directory")
    line_start: int
    line_end: int
    quote: str = Field(description="Those lines, copied exactly")
    severity: LenientSeverity
    consequence: str = Field(description="What a user suffers, in one plain sentence")
    failure: str = Field(description="The input or sequence that reaches it, and what goes wrong")
    direction: str = Field("", description="How to repair it")
    defect_class: str = Field("", description="A short name for the kind, such as off-by-one")
    reproduction: Reproduction | None = None

    @property
    def source_location(self) -> str:
        """The file and lines, as in `cart.py:10-12`."""
        last_line = f"-{self.line_end}" if self.line_end > self.line_start else ""
        return f"{self.file}:{self.line_start}{last_line}"

    @property
    def description(self) -> str:
        """The claim in the reviewer's words."""
        return f"{self.consequence} {self.failure}"

    @property
    def is_serious(self) -> bool:
        return self.severity in (Severity.BLOCKER, Severity.MAJOR)

    def is_overlapping(self, other: Finding) -> bool:
        """Return whether both findings include the same line of the same file."""
        shares_line = self.line_start <= other.line_end and other.line_start <= self.line_end
        return self.file == other.file and shares_line
