"""Hashes the code on which a verdict about some lines depends, in any language.

That is the top-level block that contains them, the blocks of the same file that it names or that
name it, and for top-level lines their neighbors.
"""

import hashlib
import re
from collections.abc import Sequence

from relook.workflows.core.text import split_code_lines

NEIGHBOR_LINE_COUNT = 20  # On each side of a top-level line.

BLOCK_START = re.compile(r"(?!end\b)[^\s(){}\]]")
_DEFINED_NAME = re.compile(r"[^(={:<]{0,200}?\b(\w+)\s*(?:[(={:<;]|$)")
_WORD = re.compile(r"\w+")


def hash_surroundings(lines: Sequence[str], first_line: int, last_line: int) -> str:
    """Return a hash of the code around that range of `lines`, which ignores whitespace."""
    starts = [index for index, line in enumerate(lines) if index == 0 or BLOCK_START.match(line)]
    is_top_level = any(first_line <= index + 1 <= last_line for index in starts)
    margin = NEIGHBOR_LINE_COUNT if is_top_level else 0
    enclosing_blocks: list[str] = []
    other_blocks: list[str] = []
    for start, stop in zip(starts, [*starts[1:], len(lines)], strict=True):
        is_enclosing = start < last_line + margin and first_line - margin <= stop
        (enclosing_blocks if is_enclosing else other_blocks).append("\n".join(lines[start:stop]))

    used_words = set(_WORD.findall("\n".join(enclosing_blocks)))
    defined_names = set(filter(None, map(get_defined_name, enclosing_blocks)))
    related_blocks = [
        block
        for block in other_blocks
        if get_defined_name(block) in used_words or _uses_name(block, defined_names)
    ]
    code_lines = split_code_lines("\n".join([*enclosing_blocks, *related_blocks]))
    return hashlib.sha256("\n".join(code_lines).encode(errors="replace")).hexdigest()[:16]


def get_defined_name(block: str) -> str | None:
    """Return `f` for a block that starts with `def f(`, `const f =` or `import f`."""
    match = _DEFINED_NAME.match(block.partition("\n")[0])
    return match[1] if match else None


def _uses_name(block: str, names: set[str]) -> bool:
    # The substring test avoids tokenizing most of a large file.
    return any(name in block for name in names) and not names.isdisjoint(_WORD.findall(block))
