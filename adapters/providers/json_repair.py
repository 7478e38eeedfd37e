"""Converts a reply with harmless syntax errors to valid JSON.

The reply is parsed as JSON5, which allows trailing commas, comments, single quotes and unquoted
keys. A grammar never guesses, whereas a heuristic repair would close a truncated array or turn
`[...]` into `[]`, and so turn lost findings into a pass.
"""

import json
import re

lazy import json5

MAX_REPAIR_LENGTH = 1 << 18  # The parser takes about 10 seconds for each megabyte.

# Every quantifier is possessive, so that no input makes a search backtrack.
STRING_REGEX = r""""(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?"""
COMMENT_REGEX = r"//[^\n]*+|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?"
TOKEN_PATTERN = re.compile(
    rf"(?P<string>{STRING_REGEX})|(?P<elided_array>\[(?:\s*+(?:{COMMENT_REGEX}))++\s*+\])"
    rf"|{COMMENT_REGEX}|\b(?P<python_literal>None|True|False)\b",
    re.DOTALL,
)
ESCAPE_PATTERN = re.compile(r"""(\\(?:["'\\/bfnrt]|u[0-9a-fA-F]{4}))|\\""")
JSON_BY_PYTHON_LITERAL = frozendict({"None": "null", "True": "true", "False": "false"})


def repair_json(text: str) -> str:
    """Return `text` as valid JSON, or raise `ValueError` if that could lose or invent content."""
    if len(text) > MAX_REPAIR_LENGTH:
        raise ValueError(f"the text exceeds {MAX_REPAIR_LENGTH} characters")
    json5_text = TOKEN_PATTERN.sub(_convert_token, text)
    try:
        # `strict=False` allows a raw newline in a string.
        return json.dumps(json5.loads(json5_text, strict=False, allow_duplicate_keys=False))
    except RecursionError:
        raise ValueError("the text is nested too deeply") from None


def _convert_token(token: re.Match[str]) -> str:
    match token.lastgroup:
        case "string":  # JSON5 would drop the backslash of an unknown escape, as in a regex.
            return ESCAPE_PATTERN.sub(lambda escape: escape[1] or "\\\\", token[0])
        case "python_literal":
            return JSON_BY_PYTHON_LITERAL[token[0]]
        case "elided_array":
            raise ValueError("an array contains a comment in place of its items")
    return token[0]
