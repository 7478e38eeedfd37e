"""The languages that are parsed with tree-sitter. Each grammar is compiled into its own wheel."""

import posixpath
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

lazy import tree_sitter_c
lazy import tree_sitter_cpp
lazy import tree_sitter_go
lazy import tree_sitter_java
lazy import tree_sitter_javascript
lazy import tree_sitter_python
lazy import tree_sitter_rust
lazy import tree_sitter_typescript


class Grammar(NamedTuple):
    """A tree-sitter grammar. Its `query` captures `@definition`, `@name` and `@identifier`."""

    name: str
    family: str  # Code can refer to the definitions of any grammar in the same family.
    load_language: Callable[[], object]
    query: str


def _match_named_nodes(node_types: str) -> str:
    """Return a pattern for each of `node_types`, which have their name in the field `name`."""
    return "".join(f"({node_type} name: (_) @name) @definition" for node_type in node_types.split())


_PYTHON_QUERY = f"""
    {_match_named_nodes("function_definition class_definition")}
    (module (expression_statement (assignment left: (identifier) @name) @definition))
    (class_definition
        body: (block (expression_statement (assignment left: (identifier) @name) @definition)))
    (type_alias_statement left: (type (identifier) @name)) @definition
    (identifier) @identifier
"""
_ECMASCRIPT_QUERY = f"""
    {_match_named_nodes("function_declaration generator_function_declaration")}
    {_match_named_nodes("class_declaration method_definition")}
    (program (_ (variable_declarator name: (identifier) @name
        value: [(object) (array) (string) (number) (regex) (new_expression)]) @definition))
    (export_statement (_ (variable_declarator name: (identifier) @name) @definition))
    (variable_declarator
        name: (identifier) @name value: [(arrow_function) (function_expression)]) @definition
    (pair key: (property_identifier) @name value: [(arrow_function) (function_expression)])
        @definition
    (assignment_expression left: (member_expression property: (_) @name)
        right: [(arrow_function) (function_expression)]) @definition
    [(identifier) (property_identifier) (shorthand_property_identifier)
        (shorthand_property_identifier_pattern)] @identifier
"""
_JAVASCRIPT_QUERY = f"{_ECMASCRIPT_QUERY} (field_definition property: (_) @name) @definition"
_TYPESCRIPT_QUERY = f"""
    {_ECMASCRIPT_QUERY}
    {_match_named_nodes("abstract_class_declaration interface_declaration enum_declaration")}
    {_match_named_nodes("type_alias_declaration function_signature method_signature")}
    {_match_named_nodes("abstract_method_signature public_field_definition")}
    (type_identifier) @identifier
"""
_GO_QUERY = f"""
    {_match_named_nodes("function_declaration method_declaration method_elem")}
    {_match_named_nodes("type_spec type_alias field_declaration")}
    (const_spec name: (identifier) @name) @definition
    (source_file (var_declaration (var_spec name: (identifier) @name) @definition))
    (var_spec_list (var_spec name: (identifier) @name) @definition)
    [(identifier) (field_identifier) (type_identifier)] @identifier
"""
_RUST_QUERY = f"""
    {_match_named_nodes("function_item function_signature_item macro_definition trait_item")}
    {_match_named_nodes("struct_item enum_item union_item type_item const_item static_item")}
    {_match_named_nodes("enum_variant field_declaration")}
    [(identifier) (field_identifier) (type_identifier)] @identifier
"""
_JAVA_QUERY = f"""
    {_match_named_nodes("class_declaration interface_declaration enum_declaration")}
    {_match_named_nodes("record_declaration annotation_type_declaration enum_constant")}
    {_match_named_nodes("method_declaration constructor_declaration")}
    (field_declaration declarator: (variable_declarator name: (_) @name)) @definition
    [(identifier) (type_identifier)] @identifier
"""
# The name of a function or a type definition is nested in its declarator.
_C_QUERY = f"""
    {_match_named_nodes("preproc_def preproc_function_def enumerator")}
    (function_definition declarator: (_) @name) @definition
    (type_definition declarator: (_) @name) @definition
    (field_declaration declarator: (_) @name) @definition
    (declaration declarator: [
        (function_declarator) (pointer_declarator declarator: (function_declarator))
    ] @name) @definition
    (translation_unit (declaration declarator: (init_declarator) @name) @definition)
    (struct_specifier name: (_) @name body: (_)) @definition
    (union_specifier name: (_) @name body: (_)) @definition
    (enum_specifier name: (_) @name body: (_)) @definition
    [(identifier) (field_identifier) (type_identifier)] @identifier
"""
_CPP_QUERY = f"""
    {_C_QUERY}
    {_match_named_nodes("alias_declaration")}
    (class_specifier name: (_) @name body: (_)) @definition
    (namespace_identifier) @identifier
"""

# The lambdas keep each lazy import unresolved until a file of its language is parsed.
# ruff: noqa: PLW0108
_SUFFIXES_BY_GRAMMAR = frozendict(
    {
        Grammar("python", "python", lambda: tree_sitter_python.language(), _PYTHON_QUERY): (
            ".py .pyi"
        ),
        Grammar("javascript", "js", lambda: tree_sitter_javascript.language(), _JAVASCRIPT_QUERY): (
            ".js .jsx .mjs .cjs"
        ),
        Grammar(
            "typescript",
            "js",
            lambda: tree_sitter_typescript.language_typescript(),
            _TYPESCRIPT_QUERY,
        ): ".ts .mts .cts",
        Grammar("tsx", "js", lambda: tree_sitter_typescript.language_tsx(), _TYPESCRIPT_QUERY): (
            ".tsx"
        ),
        Grammar("go", "go", lambda: tree_sitter_go.language(), _GO_QUERY): ".go",
        Grammar("rust", "rust", lambda: tree_sitter_rust.language(), _RUST_QUERY): ".rs",
        Grammar("java", "java", lambda: tree_sitter_java.language(), _JAVA_QUERY): ".java",
        Grammar("c", "c", lambda: tree_sitter_c.language(), _C_QUERY): ".c",
        Grammar("cpp", "c", lambda: tree_sitter_cpp.language(), _CPP_QUERY): (
            ".h .cc .cpp .cxx .hh .hpp .hxx"
        ),
    }
)
_GRAMMARS_BY_SUFFIX = frozendict(
    {
        suffix: grammar
        for grammar, suffixes in _SUFFIXES_BY_GRAMMAR.items()
        for suffix in suffixes.split()
    }
)
# The languages that get an identifier search. Prose, data and configuration get none.
_UNPARSED_SUFFIXES = """
    .ada .adb .ads .asm .astro .bash .bzl .clj .cljc .cljs .cmake .coffee .cr .cs .cu .cuh .d .dart
    .el .elm .erb .erl .ex .exs .f .f90 .f95 .fish .fs .fsx .gd .gleam .glsl .gradle .graphql
    .groovy .hrl .hs .inc .jl .kt .kts .lisp .lua .m .mk .ml .mli .mm .nim .nix .pas .php .pl .pm
    .proto .ps1 .psm1 .pxd .pyx .R .r .rake .rb .rkt .s .sc .scala .scm .sh .sol .sql .sv .svelte
    .swift .tcl .tf .thrift .v .vb .vhd .vim .vue .zig .zsh
""".split()
_CODE_SUFFIXES = frozenset({*_GRAMMARS_BY_SUFFIX, *_UNPARSED_SUFFIXES})


@lru_cache(maxsize=4096)
def get_grammar(path: str) -> Grammar | None:
    return _GRAMMARS_BY_SUFFIX.get(posixpath.splitext(path)[1])


def is_code_path(path: str) -> bool:
    """Return whether `path` has the suffix of a programming language."""
    return path[path.rfind(".") :] in _CODE_SUFFIXES


def can_share_symbols(path: str, other_path: str) -> bool:
    """Return False if the two files are in parsed languages that cannot call each other."""
    grammar, other_grammar = get_grammar(path), get_grammar(other_path)
    return not (grammar and other_grammar) or grammar.family == other_grammar.family
