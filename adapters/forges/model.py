"""The values that a forge exchanges with the rest of relook, whichever kind of forge it is."""

from typing import Annotated, NamedTuple

from pydantic import Field

from relook.adapters.git.unified_diff import DiffLine

# Each comment of relook's starts with this.
MARKER_PREFIX = "<!-- relook:"

CommitId = Annotated[str, Field(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})$")]


class PullRequest(NamedTuple):
    title: str
    description: str
    head: str  # A commit id.
    base: str  # A commit of the target branch, whose merge base with `head` starts the change.
    target_tip: str  # The commit of the target branch against which the forge made its diff.


class Account(NamedTuple):
    id: int
    name: str


class Comment(NamedTuple):
    id: int  # A later comment has a greater id.
    author: Account
    body: str


class Thread(NamedTuple):
    """A comment and its replies."""

    id: str
    comments: list[Comment]
    is_inline: bool  # False for a comment on the pull request as a whole.


class Anchor(NamedTuple):
    """Consecutive lines of one hunk: either all in the new file, or all removed from the old."""

    old_path: str
    new_path: str
    lines: list[DiffLine]

    @property
    def is_removed(self) -> bool:
        return self.lines[-1].new_number is None

    @property
    def line_numbers(self) -> tuple[int, int]:
        """The first and the last line, as numbered in their own file."""
        first, last = self.lines[0], self.lines[-1]
        return first.new_number or first.old_number or 0, last.new_number or last.old_number or 0


class Draft(NamedTuple):
    """An inline comment that has not been posted."""

    anchor: Anchor
    body: str
