"""Embeds untrusted text in a comment, so that a forge shows it and does nothing else with it."""

import re
import textwrap
from collections.abc import Sequence

from relook.workflows.core.text import (
    escape_control_characters,
    format_one_line,
    wrap_in_code_fence,
)
from relook.workflows.reporting.markdown import escape_text

ZERO_WIDTH_SPACE = "\u200b"
# Forges find mentions, references and URLs after parsing the Markdown, so a backslash is no escape.
_REFERENCE_BOUNDARY = re.compile(
    r"""
    (?<=@)                                # A mention or an email address
    | (?<=[#!%~&$])(?=[\d"])              # An issue, or another numbered item
    | (?<=GH-)(?=\d)
    | (?<=:)(?=//) | (?<=www)(?=\\?\.)    # A URL
    | (?<=\[)(?=\\?\[)                    # A wiki link, which Gitea can show as an image
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Either could end a code block early, or is a quick action if GitLab misjudges the block's end.
_UNSAFE_CODE = re.compile(r"```|~~~|^/\w", re.MULTILINE)


def escape_comment_text(text: str, width: int | None = None) -> str:
    """Return `text`, truncated to `width`, as part of a line. It must not start the line."""
    return _REFERENCE_BOUNDARY.sub(ZERO_WIDTH_SPACE, escape_text(format_one_line(text, width)))


def format_code_block(text: str, language: str = "") -> str:
    """Return a code block that is indented, since a GitLab quick action starts in column 1."""
    block = wrap_in_code_fence(escape_control_characters(text), language)
    return textwrap.indent(block, " ")


def format_suggestion_block(lines: Sequence[str], language: str) -> str | None:
    """Return a block that the forge can apply, or None if `lines` cannot be embedded exactly."""
    code = "".join(f"{line}\n" for line in lines)
    if _UNSAFE_CODE.search(code) or escape_control_characters(code) != code:
        return None
    return f"```{language}\n{code}```"
