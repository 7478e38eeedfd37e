"""Extracts the definitions and references of one source file."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

lazy from tree_sitter import Language, Node, Parser, Query, QueryCursor

from relook.adapters.git.encodings import convert_to_utf8
from relook.adapters.symbols.languages import Grammar

IDENTIFIER = re.compile(r"[^\W\d]\w*")

# For languages without a grammar: a keyword and a name, a signature, or a top-level assignment.
_DEFINITION_LINE = re.compile(
    r"""
    .{0,80}?\b(?:def[pn]?|defmodule|class|module|func?|fn|function|sub|proc|struct|interface|type
        |trait|enum|object|protocol|message)\ +(?:\w+[.:])?([^\W\d]\w*)
    | \s*(?:(?:public|private|protected|internal|static|void)\ [^=(;]{0,120}?)\b(\w+)\ ?\(
    | (\w+)\ ?(?:=|<-|::|\(\)\ ?\{)
    """,
    re.VERBOSE,
)
_COMMENT_PREFIXES = ("#", "//", "--", "/*", "*", ";")
_BLOCK_DELIMITER = re.compile(r"\s*(?:[{})\]]|end\b)")


class Definition(NamedTuple):
    """A named function, type, field or constant, and its range of lines."""

    name: str
    first_line: int
    last_line: int


class Outline(NamedTuple):
    """The `definitions` of a file, outermost first, and the lines that refer to each name."""

    definitions: list[Definition]
    references: dict[str, list[int]]

    def list_enclosing_definitions(self, line: int) -> list[Definition]:
        """Return the definitions that contain `line`, outermost first."""
        return [item for item in self.definitions if item.first_line <= line <= item.last_line]


def extract_outline(content: bytes, grammar: Grammar | None) -> Outline:
    """Parse `content` with `grammar`, or else search it for identifiers."""
    content = convert_to_utf8(content)
    definitions, references = _parse_source(content, grammar) if grammar else _scan_source(content)
    lines_by_name: dict[str, set[int]] = defaultdict(set)
    for name, line in references:
        lines_by_name[name].add(line)
    return Outline(
        sorted(set(definitions), key=lambda item: (item.first_line, -item.last_line, item.name)),
        {name: sorted(lines) for name, lines in sorted(lines_by_name.items())},
    )


type _Symbols = tuple[Iterable[Definition], Iterable[tuple[str, int]]]


@cache
def _compile_grammar(grammar: Grammar) -> tuple[Language, Query]:
    language = Language(grammar.load_language())
    return language, Query(language, grammar.query)


def _parse_source(content: bytes, grammar: Grammar) -> _Symbols:
    def get_text(node: Node) -> str:
        return content[node.start_byte : node.end_byte].decode(errors="replace")

    language, query = _compile_grammar(grammar)
    tree = Parser(language).parse(content)
    definitions, name_offsets, identifiers = [], set(), []
    for _, captures in QueryCursor(query).matches(tree.root_node):
        if "identifier" in captures:
            identifiers += captures["identifier"]
            continue
        node, name_node = captures["definition"][0], _find_name_node(captures["name"][0])
        if node.type == "function_definition" or node.type == "class_definition":
            node = _include_decorators(node)
        end_row, end_column = node.end_point  # A C macro includes its final newline.
        name_offsets.add(name_node.start_byte)
        definitions.append(
            Definition(get_text(name_node), node.start_point[0] + 1, end_row + bool(end_column))
        )
    references = [
        (get_text(node), node.start_point[0] + 1)
        for node in identifiers
        if node.start_byte not in name_offsets
    ]
    return definitions, references


def _include_decorators(node: Node) -> Node:
    parent = node.parent
    return parent if parent and parent.type == "decorated_definition" else node


def _find_name_node(node: Node) -> Node:
    """Return the identifier in a C or C++ declarator, such as `f` in `*A::f(int)`."""
    while node.named_child_count:
        child = node.child_by_field_name("declarator") or node.child_by_field_name("name")
        node = child or node.named_children[0]
    return node


def _scan_source(content: bytes) -> _Symbols:
    lines = content.decode("utf-8-sig", errors="replace").split("\n")
    definitions = list(_scan_definitions(lines))
    declarations = {(definition.name, definition.first_line) for definition in definitions}
    references = {
        (name, number)
        for number, line in enumerate(lines, 1)
        if not line.lstrip().startswith(_COMMENT_PREFIXES)
        for name in IDENTIFIER.findall(line)
        if name != "end"
    }
    return definitions, references - declarations


def _scan_definitions(lines: list[str]) -> Iterator[Definition]:
    """Yield the definitions in `lines`. Each ends where the indentation returns to its own."""
    open_blocks: list[tuple[int, str, int]] = []  # The indentation, name and first line of each.
    last_code_line = 0
    for number, line in enumerate(lines, 1):
        if not (code := line.lstrip()) or code.startswith(_COMMENT_PREFIXES):
            continue
        # A delimiter belongs to the block that has the same indentation.
        indentation = len(line) - len(code) + bool(_BLOCK_DELIMITER.match(code))
        while open_blocks and indentation <= open_blocks[-1][0]:
            _, name, first_line = open_blocks.pop()
            yield Definition(name, first_line, last_code_line)
        if match := _DEFINITION_LINE.match(line):
            open_blocks.append((indentation, match[1] or match[2] or match[3], number))
        last_code_line = number
    yield from (Definition(name, first_line, last_code_line) for _, name, first_line in open_blocks)
