"""Describes, for `--dry-run`, what the reviewers of a change would be shown."""

import math
from collections.abc import Iterator, Sequence

from relook.engine.jobs import Attempt
from relook.workflows.core.context import AnyContext
from relook.workflows.core.criteria import Criterion, list_criteria
from relook.workflows.core.text import format_count, format_one_line
from relook.workflows.review.change_review import ReviewContext, ReviewPartition
from relook.workflows.review.intent import read_commit_messages
from relook.workflows.review.partitions import Partition
from relook.workflows.review.prompt_context import build_prompt_context
from relook.workflows.review.scheduling import preview_scope

BYTES_PER_TOKEN = 4  # A rule of thumb. Each model has its own tokenizer.
MAX_LISTED_COUNT = 40  # Of the snippets, and of the dismissals.
_MAX_TEXT_WIDTH = 72
_FIRST_ATTEMPT = Attempt("preview", 0, is_last=False, previous_error=None)


def describe_review_context(context: AnyContext, role_names: Sequence[str]) -> list[str]:
    """Return lines about the context and prompt size of the target's review by `role_names`."""
    target = context.config.target
    jobs = [
        ReviewPartition(
            role_name=role_name,
            commit=target.head,
            base=target.base,
            partition=partition,
            review_context=ReviewContext(),
        )
        for role_name in role_names
        if context.providers[role_name].is_agent
        for partition in preview_scope(context, role_name).unread_partitions
    ]
    if not jobs:
        return []
    partitions = list(dict.fromkeys(job.partition for job in jobs))
    paths = {*partition.files for partition in partitions}
    details = [
        *_describe_intent(context),
        *map(_describe_criterion, list_criteria(context, paths)),
        *_describe_partitions(context, partitions),
    ]
    token_count = sum(_estimate_tokens(context, job) for job in jobs)
    return [
        "context:" if details else "context: only the diff",
        *(f"  {format_one_line(line)}" for line in details),
        f"estimated tokens: {token_count:,} in {format_count(len(jobs), 'review prompt')},"
        " before what the agent reads itself",
    ]


def _describe_intent(context: AnyContext) -> Iterator[str]:
    if intent := context.config.intent:
        yield f"intent: {format_one_line(intent, _MAX_TEXT_WIDTH)}"
    for message in read_commit_messages(context):
        yield f"commit: {format_one_line(message.partition('\n')[0], _MAX_TEXT_WIDTH)}"
    if guidance := context.read_guidance():
        yield f"guidance: {format_one_line(guidance, _MAX_TEXT_WIDTH)}"


def _describe_criterion(criterion: Criterion) -> str:
    scope = criterion.source or ", ".join(criterion.paths) or "all files"
    return f"rule ({scope}): {format_one_line(criterion.text, _MAX_TEXT_WIDTH)}"


def _describe_partitions(context: AnyContext, partitions: Sequence[Partition]) -> Iterator[str]:
    target, snippet_lines, dismissal_lines = context.config.target, [], []
    for partition in partitions:
        snippets, dismissals = build_prompt_context(context, target.base, target.head, [partition])
        snippet_lines += [f"code: {snippet.heading}" for snippet in snippets]
        dismissal_lines += [
            f"dismissed ({item.file}): {format_one_line(item.reason, _MAX_TEXT_WIDTH)}"
            for item in dismissals
        ]
    for lines in (list(dict.fromkeys(snippet_lines)), list(dict.fromkeys(dismissal_lines))):
        yield from lines[:MAX_LISTED_COUNT]
        if len(lines) > MAX_LISTED_COUNT:
            yield f"and {len(lines) - MAX_LISTED_COUNT:,} more"


def _estimate_tokens(context: AnyContext, job: ReviewPartition) -> int:
    prompt = job.build_request(context, _FIRST_ATTEMPT).prompt
    return math.ceil(len(prompt.encode()) / BYTES_PER_TOKEN)
