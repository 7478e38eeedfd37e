"""The messages for the user that an operation produces besides its result."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple


class MessageKind(StrEnum):
    BANNER = "banner"  # Describes a run that is about to be driven. It has several lines.
    NOTE = "note"
    WARNING = "warning"  # An error that did not stop the operation, such as one unreadable run.


class Message(NamedTuple):
    """A message for the user. `text` may quote the repository, so escape it for a terminal."""

    kind: MessageKind
    text: str


MessageListener = Callable[[Message], object]
