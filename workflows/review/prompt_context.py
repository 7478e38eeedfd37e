"""Merges the contexts of several changed files into the task of one review."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from relook.workflows.core.context import AnyContext
from relook.workflows.review.file_context import NearbyDismissal, build_file_contexts
from relook.workflows.review.intent import build_intent_fields
from relook.workflows.review.partitions import MAX_PARTITION_SIZE, Partition
from relook.workflows.review.snippets import Snippet, fit_snippets

MAX_SNIPPET_BYTES = 48 << 10
MAX_DISMISSAL_COUNT = 20
# For static analysis, which reads no prompt.
EMPTY_CONTEXT_FIELDS = frozendict(intent=None, commit_messages=(), related_code="", dismissals=())


class PromptContext(NamedTuple):
    """The related code and the dismissals that one prompt shows."""

    snippets: list[Snippet]
    dismissals: list[NearbyDismissal]


def build_prompt_context(
    context: AnyContext, base: str, head: str, partitions: Sequence[Partition]
) -> PromptContext:
    """Return what fits beside the diffs of `partitions`, taking from each file in turn."""
    paths = list(dict.fromkeys(path for partition in partitions for path in partition.files))
    file_contexts = build_file_contexts(context, base, head, paths).values()
    unique_snippets: dict[tuple[str, int], Snippet] = {}
    for snippet in _interleave_items(item.snippets for item in file_contexts):
        unique_snippets.setdefault((snippet.path, snippet.line), snippet)
    unused_bytes = sum(MAX_PARTITION_SIZE.bytes - partition.size.bytes for partition in partitions)
    snippets = fit_snippets(unique_snippets.values(), min(MAX_SNIPPET_BYTES, unused_bytes))
    return PromptContext(
        sorted(snippets, key=lambda snippet: (snippet.path, snippet.line)),
        _interleave_items(item.dismissals for item in file_contexts)[:MAX_DISMISSAL_COUNT],
    )


def build_context_fields(
    context: AnyContext, base: str, head: str, partitions: Sequence[Partition]
) -> dict[str, Any]:
    """Return the task keys that `review/prompts/context.md` renders beside `partitions`."""
    snippets, dismissals = build_prompt_context(context, base, head, partitions)
    return build_intent_fields(context) | {
        "related_code": "\n\n".join(f"{snippet.heading}\n{snippet.text}" for snippet in snippets),
        "dismissals": dismissals,
    }


def _interleave_items[ItemT](sequences: Iterable[Sequence[ItemT]]) -> list[ItemT]:
    return [item for items in zip_longest(*sequences) for item in items if item is not None]
