"""Finds credentials by their context, where the rule set requires a random-looking value."""

import re
from collections.abc import Iterator

from relook.adapters.secrets.spans import Span

_MAX_NAME_LENGTH = 80
# Each pattern starts with a literal, which `re` searches for much faster than for alternatives.
# They apply to lowercase content.
_HEADER_AND_URL_PATTERNS = (
    re.compile(rb"""://[^\s/:@"'\\]{0,100}:([^\s/"'\\]{3,200})@[\w\[]"""),
    re.compile(
        rb"""authorization\\?["']?\s*[:=]\s*\\?["']?(?:bearer|basic|token) +([\w+/=.~-]{16,})"""
    ),
    re.compile(rb"machine\s+\S+\s+login\s+\S+\s+password\s+([^\s\"'\\]{4,})"),
)
_ASSIGNMENT_PATTERNS = tuple(
    re.compile(
        keyword + rb"""(?:\\?["'])?\]?(?P<operator>[ \t]*(?::=|=>|[:=])[ \t]*)(?P<quote>\\?["'])?"""
        rb"""(?P<value>[^\s"'\\]{6,500}+)(?=(?P=quote)|[\s"']|\\[nr"]|\Z)"""
    )
    for keyword in (
        rb"pass(?:word|wd|phrase)",
        rb"_(?:pass|pwd)",
        rb"secret(?:[_-]?(?:access[_-]?)?key(?:_base)?)?",
        rb"token",
        rb"a(?:pi|ccess|uth)[_-]?key",
        rb"private[_-]?key",
    )
)
# These patterns are case-sensitive. Each quantifier is bounded, so a search takes linear time.
_SECRET_NAME = (
    rb"(?i:[\w.:-]{0,60}?(?:pass(?:word|wd|phrase)|_pass|_pwd|secret|token"
    rb"|(?:api|access|auth|private|secret)[_-]?key))"
)
_QUOTE = rb"""(?:\\?["'])?"""
_ARGUMENT = _QUOTE + rb"""(?P<value>(?<=["'])[^\r\n"'\\]{4,500}+|[^\s"'`\\]{4,500}+)"""
_OTHER_ARGUMENTS = rb"(?:[^\n|;&]|(?<=\\)\n){0,200}?[ \t]"
_NAMED_VALUE_PATTERNS = (
    # An XML element.
    re.compile(
        rb"<(?P<name>" + _SECRET_NAME + rb")(?: [^<>]{0,100}+)?>\s{0,80}+(?:<!\[CDATA\[)?"
        rb"(?P<value>[^<>\s]{4,500}?)(?:\]\]>)?\s{0,80}+</(?P=name)>"
    ),
    # A name and a value in separate fields, as in Kubernetes manifests and XML attributes.
    *(
        re.compile(
            rb"%b%b[:=] {0,8}+%b(?P<name>%b)%b,?(?:\s|\\[nr]){1,80}+%bvalue%b[:=] {0,8}+%b"
            % (field, _QUOTE, _QUOTE, _SECRET_NAME, _QUOTE, _QUOTE, _QUOTE, _ARGUMENT)
        )
        for field in (b"name", b"key")
    ),
    # A Dockerfile instruction.
    *(
        re.compile(rb"%b {1,8}+(?P<name>%b)(?:=| {1,80}+)%b" % (keyword, _SECRET_NAME, _ARGUMENT))
        for keyword in (rb"ENV(?<!\wENV)", rb"ARG(?<!\wARG)")
    ),
)
_COMMAND_PATTERNS = tuple(
    re.compile(command + _OTHER_ARGUMENTS + option + _ARGUMENT)
    for command, option in (
        (rb"mysql", rb"(?:-p|--password=)"),
        (rb"mariadb", rb"(?:-p|--password=)"),
        (rb"sshpass(?= -p)", rb"(?<=sshpass )-p ?"),
        (rb"curl", rb"""(?:-u ?|--user )["']?[\w.@-]{1,100}+:"""),
    )
)
# What follows `-p` in a port mapping of Docker or an option of `find`.
_OTHER_OPTION_SUFFIX = re.compile(rb"[\d.]++(?::\d++)++|rint[0f]?|rune")
_CONNECTION_PASSWORD_PATTERNS = tuple(
    re.compile(keyword + rb"""=([^\s;"'`\\]{4,200}+)""") for keyword in (b"password", b"pwd")
)
_CONNECTION_KEY = re.compile(
    rb"""(?:^|[;"'= ])(?:server|host|data source|database|initial catalog|user id|uid|dsn)="""
)
_MAX_CONNECTION_STRING_LENGTH = 200
_PLACEHOLDER = re.compile(
    rb"^[$%<{\[(*/~]|[$#]\{|\{\{|^\{?\w*\}|^(.)\1*$|\.\.\."
    rb"|^(?:pass(?:word|wd)?|pwd|secret|token|change-?me|your[_-].*|none|null|true|false)$",
    re.IGNORECASE,
)
_SHELL_VARIABLE = re.compile(rb"(?:\A|[\n\"']|\\n)[ \t]*(?:export |- |E +)?[A-Z][A-Z0-9_]*\Z")
_CONFIG_KEY = re.compile(rb"(?:\A|\n)[ \t]*(?:- )?[\w.-]+\Z")
_EXPRESSION = re.compile(rb"[(\[{]|[,;:)]$|^[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+$")
_IDENTIFIER = re.compile(rb"[a-z_]+\d{0,3}(?:_\w+)*|[A-Z_]+\d{0,3}|[a-z]+(?:[A-Z][a-z]+\d{0,3})+")
_DIGIT, _LETTER = re.compile(rb"\d"), re.compile(rb"[A-Za-z]")
_MIN_LITERAL_LENGTH = 8


def find_passwords(content: bytes) -> Iterator[Span]:
    """Yield the credentials in URLs, HTTP headers, and assignments to names such as `password`."""
    lowercase_content = content.lower()
    for pattern in _HEADER_AND_URL_PATTERNS:
        for match in pattern.finditer(lowercase_content):
            if not _PLACEHOLDER.search(match[1]):
                yield Span(*match.span(1))
    for pattern in _ASSIGNMENT_PATTERNS:
        for match in pattern.finditer(lowercase_content):
            if _is_credential_assignment(content, match):
                yield Span(*match.span("value"))
    yield from _find_connection_passwords(lowercase_content)
    for pattern in (*_NAMED_VALUE_PATTERNS, *_COMMAND_PATTERNS):
        for match in pattern.finditer(content):
            if _is_credential_value(match["value"], match.groupdict().get("name")):
                yield Span(*match.span("value"))


def _find_connection_passwords(lowercase_content: bytes) -> Iterator[Span]:
    """Yield the passwords in connection strings of the form `Server=x;Password=y`."""
    for pattern in _CONNECTION_PASSWORD_PATTERNS:
        for match in pattern.finditer(lowercase_content):
            start, end = match.span()
            prefix = lowercase_content[max(0, start - _MAX_CONNECTION_STRING_LENGTH) : start]
            suffix = lowercase_content[end : end + _MAX_CONNECTION_STRING_LENGTH]
            prefix, suffix = prefix.rpartition(b"\n")[2], suffix.partition(b"\n")[0]
            is_delimited = prefix.endswith((b";", b"; ")) or suffix.startswith(b";")
            has_connection_key = _CONNECTION_KEY.search(prefix + suffix)
            if is_delimited and has_connection_key and not _PLACEHOLDER.search(match[1]):
                yield Span(*match.span(1))


def _is_credential_value(value: bytes, name: bytes | None) -> bool:
    """Return whether `value` is a credential. `name` is None for a command's password option."""
    if _PLACEHOLDER.search(value):
        return False
    if name is None:
        return not _OTHER_OPTION_SUFFIX.fullmatch(value)
    if b"pass" in name.lower() or (name.isupper() and _LETTER.search(value)):
        return True
    # A name such as `token` also has ordinary words as values.
    return len(value) >= _MIN_LITERAL_LENGTH and bool(_DIGIT.search(value))


def _is_credential_assignment(content: bytes, match: re.Match[bytes]) -> bool:
    value = content[match.start("value") : match.end("value")]
    if _PLACEHOLDER.search(value) or not _LETTER.search(value):
        return False
    prefix = content[max(0, match.start() - _MAX_NAME_LENGTH) : match.start("operator")]
    is_literal = bool(match["quote"]) or not _EXPRESSION.search(value)
    if match["operator"] == b"=" and _SHELL_VARIABLE.search(prefix):
        return is_literal
    if len(value) < _MIN_LITERAL_LENGTH or not _DIGIT.search(value):
        return False
    if match["quote"]:
        return content.startswith(match["quote"], match.end("value"))
    # Without quotes, the line is either in a configuration file or assigns a variable in code.
    return is_literal and bool(_CONFIG_KEY.search(prefix)) and not _IDENTIFIER.fullmatch(value)
