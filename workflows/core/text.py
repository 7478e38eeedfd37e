"""Formats text. Text from users, repositories and models stays plain wherever it is shown."""

import re

from relook.adapters.git.encodings import convert_to_utf8

# Control characters except tab and newline, bidirectional overrides, and lone surrogates.
_CONTROL_CHARACTERS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
# The delimiter's length is bounded, since each unmatched length costs one scan of the line.
_CODE_SPAN = re.compile(r"(?<!`)(`{1,8})(?!`)(?P<code>.+?)(?<!`)\1(?!`)")
_TRUNCATION_NOTICE = "\n[truncated]"


def escape_control_characters(text: str) -> str:
    """Replace each character that could control a terminal with its backslash escape."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def normalize_whitespace(text: str) -> str:
    return " ".join(text.split())


def format_one_line(text: str, width: int | None = None) -> str:
    """Return `text` as one escaped line, truncated to `width` characters if that is given."""
    line = escape_control_characters(normalize_whitespace(text))
    return line if width is None or len(line) <= width else f"{line[: width - 1]}…"


def make_backtick_fence(text: str, min_length: int) -> str:
    """Return a run of backticks that is longer than any in `text`."""
    return "`" * max([min_length, *(len(run) + 1 for run in re.findall("`+", text))])


def format_code_span(text: str) -> str:
    """Return `text` as one line between backticks, with a delimiter that it does not contain."""
    line = format_one_line(text)
    delimiter = make_backtick_fence(line, 1)
    padding = " " if "`" in line or not line else ""
    return f"{delimiter}{padding}{line}{padding}{delimiter}"


def split_code_spans(text: str) -> list[str]:
    """Split `text` so that the content of each CommonMark code span is at an odd index."""
    segments, position = [], 0
    for match in _CODE_SPAN.finditer(text):
        code = match["code"]
        is_padded = code[0] == code[-1] == " " and code.strip(" ")
        segments += [text[position : match.start()], code[1:-1] if is_padded else code]
        position = match.end()
    return [*segments, text[position:]]


def wrap_in_code_fence(text: str, language: str = "") -> str:
    fence = make_backtick_fence(text, 3)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def format_count(count: float, noun: str) -> str:
    """Return, for example, "1 file" or "1,200 files"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_duration(seconds: float) -> str:
    """Return, for example, "42s", "3m05s" or "1h20m". A negative duration is "0s"."""
    total_minutes, remaining_seconds = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(total_minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{remaining_seconds:02}s" if minutes else f"{remaining_seconds}s"


def split_source_lines(content: bytes) -> list[str]:
    """Split `content` into lines as git and editors do: a form feed does not end a line."""
    text = convert_to_utf8(content).decode("utf-8-sig", errors="replace").removesuffix("\n")
    return [line.removesuffix("\r") for line in text.split("\n")]


def split_code_lines(text: str) -> list[str]:
    """Return the non-empty lines of `text`, with their whitespace normalized."""
    return [line for line in map(normalize_whitespace, text.split("\n")) if line]


def extract_words(text: str) -> set[str]:
    """Return the case-folded words of `text`. An underscore separates words."""
    return set(re.findall(r"[^\W_]+", text.casefold()))


def truncate_text(text: str, max_bytes: int) -> str:
    """Return `text`, or its start and a notice if it has more than `max_bytes` bytes of UTF-8."""
    content = text.encode(errors="replace")
    if len(content) <= max_bytes:
        return text
    prefix = content[: max(0, max_bytes - len(_TRUNCATION_NOTICE))]
    return prefix.decode(errors="ignore") + _TRUNCATION_NOTICE
