"""What the author says that a change is for: its commit messages, and the `--intent` file."""

from typing import Any

from relook.adapters.git.history import list_commit_messages
from relook.workflows.core.context import AnyContext
from relook.workflows.core.text import truncate_text

MAX_COMMIT_COUNT = 50
MAX_MESSAGE_BYTES = 2 << 10
MAX_TOTAL_MESSAGE_BYTES = 8 << 10
MAX_INTENT_BYTES = 16 << 10


def read_commit_messages(context: AnyContext) -> tuple[str, ...]:
    """Return the messages of the target's newest commits that fit the budget, oldest first."""
    target = context.config.target
    if target.base == target.head:
        return ()
    messages, remaining_bytes = [], MAX_TOTAL_MESSAGE_BYTES
    for message in list_commit_messages(
        context.workspace.git, target.base, target.head, MAX_COMMIT_COUNT
    ):
        excerpt = truncate_text(message, MAX_MESSAGE_BYTES)
        remaining_bytes -= len(excerpt.encode())
        if remaining_bytes < 0:
            break
        messages.append(excerpt)
    return tuple(reversed(messages))


def build_intent_fields(context: AnyContext) -> dict[str, Any]:
    """Return the task keys that the template `review/prompts/intent.md` renders."""
    intent = context.config.intent
    return {
        "intent": intent and truncate_text(intent, MAX_INTENT_BYTES),
        "commit_messages": read_commit_messages(context),
    }
