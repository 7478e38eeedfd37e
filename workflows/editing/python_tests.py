"""Detects a Python test that an edit disables without removing any of its lines."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence

_Scope = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_SUCCESSFUL_EXIT = re.compile(
    r"(?:raise )?(?:\S+\.)?(?:_?exit|quit|SystemExit)(?:\((?:0|None|False|os\.EX_OK)?\))?"
)


def has_module_level_exit(source: str) -> bool:
    """Return whether importing `source` can exit with status 0. It is False on a syntax error."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _has_successful_exit(ast.parse(source))
    except SyntaxError, ValueError, RecursionError:
        return False


def _has_successful_exit(node: ast.AST) -> bool:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
            return False
        case ast.If() if ast.unparse(node.test) == "__name__ == '__main__'":
            return any(map(_has_successful_exit, node.orelse))
        case ast.Call() | ast.Raise() if _SUCCESSFUL_EXIT.fullmatch(ast.unparse(node)):
            return True
    return any(map(_has_successful_exit, ast.iter_child_nodes(node)))


def disables_python_test(old_source: str, new_source: str) -> bool:
    """Return whether `new_source` redefines a name of `old_source`, or nests or quotes its code.

    The result is False if either has a syntax error, which fails the test anyway.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            old_module, new_module = ast.parse(old_source), ast.parse(new_source)
    except SyntaxError, ValueError, RecursionError:
        return False
    return not _preserves_statements(old_module.body, new_module.body)


def _preserves_statements(
    old_body: Sequence[ast.stmt], new_body: Sequence[ast.stmt], *, allows_rebinding: bool = False
) -> bool:
    old_bindings, new_bindings = (dict(_iter_bindings(body)) for body in (old_body, new_body))
    for name, old_node in old_bindings.items():
        new_node = new_bindings.get(name)
        if isinstance(old_node, _Scope):
            is_function = not isinstance(old_node, ast.ClassDef)
            if not isinstance(new_node, _Scope) or not _preserves_statements(
                old_node.body, new_node.body, allows_rebinding=is_function
            ):
                return False
        elif new_node and not allows_rebinding and ast.dump(new_node) != ast.dump(old_node):
            return False
    # A loop or a `with` block may gain statements, so only the assertions are compared there.
    return set(_iter_assertions(old_body)) <= set(_iter_assertions(new_body))


def _iter_bindings(body: Sequence[ast.stmt]) -> Iterator[tuple[str, ast.AST]]:
    """Yield each name that `body` binds, with the node that defines it."""
    for node in body:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield node.name, node
            case ast.Import():
                yield from ((alias.asname or alias.name, alias) for alias in node.names)
            case ast.ImportFrom():
                for alias in node.names:
                    yield alias.asname or alias.name, ast.Constant(f"{node.module}.{alias.name}")
            case ast.Assign(targets=[ast.Name(id=name)]):
                yield name, ast.Constant(None)  # A changed value is a changed line.


def _iter_assertions(body: Sequence[ast.stmt], parents: str = "") -> Iterator[str]:
    """Yield each assertion and call statement of `body`, with the types of its enclosing blocks."""
    for node in body:
        if isinstance(node, ast.Assert) or (
            isinstance(node, ast.Expr) and not isinstance(node.value, ast.Constant)
        ):
            yield parents + ast.dump(node)
        elif not isinstance(node, _Scope):
            yield from _iter_assertions(getattr(node, "body", ()), parents + type(node).__name__)


def list_module_patches(source: str) -> set[str]:
    """Return the attributes of imported names that `source` replaces when it is loaded.

    Such a replacement, like `TestCase.assertEqual = ...`, outlasts the file's own tests.
    """
    try:
        body = ast.parse(source).body
    except SyntaxError, ValueError, RecursionError:
        return set()
    imports = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
    imported_names = {name.partition(".")[0] for name, _ in _iter_bindings(imports)} - {"sys"}
    attributes = (
        attribute
        for statement in body
        if not isinstance(statement, _Scope)
        for node in ast.walk(statement)
        if (attribute := _get_assigned_attribute(node))
    )
    return {name for name in attributes if name.partition(".")[0] in imported_names}


def _get_assigned_attribute(node: ast.AST) -> str | None:
    match node:
        case ast.Attribute(ctx=ast.Store() | ast.Del()):
            return ast.unparse(node)
        case ast.Call(func=ast.Name(id="setattr" | "delattr"), args=[target, name, *_]):
            return f"{ast.unparse(target)}.{ast.unparse(name)}"
    return None
