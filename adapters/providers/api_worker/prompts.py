"""Builds the first message of a conversation, for a model with tools or without them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from relook.adapters.providers.api_worker.events import write_event
from relook.adapters.providers.api_worker.tree import ToolError, WorkingTree
from relook.adapters.providers.base import SCHEMA_INSTRUCTION, FileRead
from relook.adapters.providers.untrusted_json import UntrustedJson

MAX_ATTACHMENT_LENGTH = 256_000  # Of all excerpts together. A file that does not fit stays unread.
CANDIDATE_CONTEXT_LINE_COUNT = 40
TOOL_INSTRUCTION = "Use the tools to work in your working directory. Paths are relative to it."
NO_TOOL_INSTRUCTION = "You have no tools. All that you can see of the code is in the message."


@dataclass(frozen=True)
class TaskPrompt:
    """The inputs of the worker protocol. `schema` is JSON text."""

    text: str
    task: dict[str, Any]
    schema: str
    tree: WorkingTree

    def build_instructions(self, *, has_tools: bool) -> str:
        """Return the system prompt. All tasks of one type share it, so a vendor can cache it."""
        instruction = TOOL_INSTRUCTION if has_tools else NO_TOOL_INSTRUCTION
        return f"{instruction}{SCHEMA_INSTRUCTION.decode()}{self.schema}"

    def attach_files(self) -> str:
        """Return the prompt with the code that a model would read, and report that as read."""
        sections, remaining_length = [self.text], MAX_ATTACHMENT_LENGTH
        for excerpt in dict.fromkeys(_iter_excerpts(UntrustedJson(self.task))):
            with suppress(ToolError, OSError):
                lines = self.tree.read_lines(self.tree.resolve_path(excerpt.path))
                first_line, last_line = excerpt.first_line, excerpt.last_line
                section = _format_excerpt(excerpt, lines[first_line - 1 : last_line])
                if len(section) <= remaining_length:
                    remaining_length -= len(section)
                    sections.append(section)
                    write_event(
                        "read", path=excerpt.path, first_line=first_line, last_line=last_line
                    )
        return "\n\n".join(sections)


def _iter_excerpts(task: UntrustedJson) -> Iterator[FileRead]:
    is_diff_review = task["diff"] and "lines" not in task.keys  # A panel reads whole files.
    if not is_diff_review:
        first_line, last_line = [line.count for line in task["lines"].children] or (1, None)
        for path in task["files"].children:
            yield FileRead(path.text, first_line or 1, last_line)
    for candidate in task["candidates"].children:
        first_line = max(1, (candidate["line_start"].count or 1) - CANDIDATE_CONTEXT_LINE_COUNT)
        last_line = (candidate["line_end"].count or 1) + CANDIDATE_CONTEXT_LINE_COUNT
        yield FileRead(candidate["file"].text, first_line, last_line)
    for path in (*task["also_read"].children, *task["tests"].children):
        yield FileRead(path.text)


def _format_excerpt(excerpt: FileRead, lines: list[str]) -> str:
    text = "\n".join(f"{number}\t{line}" for number, line in enumerate(lines, excerpt.first_line))
    fence = "`" * (1 + max(map(len, re.findall("``+", text)), default=2))
    return f"From the file {json.dumps(excerpt.path)}, with line numbers:\n{fence}\n{text}\n{fence}"
