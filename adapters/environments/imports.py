"""Find the Python modules of a working tree, and the files from which a check would import them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from relook.engine.errors import InvalidRequestError
from relook.engine.ports import Command

_PROJECT_FILE_NAMES = ("pyproject.toml", "setup.py", "setup.cfg")
_NON_PROJECT_DIRECTORY_NAMES = frozenset(
    {"docs", "examples", "node_modules", "test", "tests", "vendor"}
)
_EXCLUDED_MODULE_NAMES = frozenset(
    {"conftest", "noxfile", "setup", *_NON_PROJECT_DIRECTORY_NAMES, *sys.stdlib_module_names}
)
_INTERPRETER_NAME = re.compile(r"(python|pypy)[\d.]*")
# Interpreter options that take no value. Some, such as -I, change the module search path.
_BOOLEAN_OPTIONS = re.compile("-[BbdEIOPqSsu]+")
# Captures a script's interpreter from its shebang, or from the shell preamble that pip may write.
_SCRIPT_HEADER = re.compile(
    rb"""#!(?:/bin/sh\n'''exec' |\S*/env )?['"]?([^'"\n]*(?:python|pypy)[\d.]*)['"\s]"""
)
_SCRIPT_HEADER_BYTES = 1024
_PROBE_TIMEOUT_SECONDS = 60
_RUN_IN_DIRECTORY = ("/bin/sh", "-c", 'cd "$0" && exec "$@"')
# Prints the origin of each module in its arguments. Unlike -c and -m, a script does not import from
# the current directory. This runs in the project's interpreter, so it must work on Python 3.7.
PROBE_SOURCE = """\
import sys
if sys.argv[1] == "script" and sys.path[0] == "":
    del sys.path[0]
from importlib.util import find_spec
for spec in filter(None, map(find_spec, sys.argv[2:])):
    print("found", spec.name, next(iter(spec.submodule_search_locations or [spec.origin])))
"""
_PROBE_OUTPUT_LINE = re.compile(r"^found (\S+) (.*)", re.MULTILINE)


def find_source_roots(tree: Path) -> dict[str, list[str]]:
    """Map the import directory of each Python project in `tree` to its top-level module names."""
    nested_projects = {
        file.parent
        for parent_pattern in ("*", "*/*")
        for file_name in _PROJECT_FILE_NAMES
        for file in tree.glob(f"{parent_pattern}/{file_name}")
        if _NON_PROJECT_DIRECTORY_NAMES.isdisjoint(file.relative_to(tree).parts)
        and not (file.parent / ".git").exists()  # A submodule must not shadow an installed release.
    }
    source_roots = {}
    for project in (tree, *sorted(nested_projects)):
        for directory in (project / "src", project / "lib", project / "python", project):
            is_package = directory != project and (directory / "__init__.py").exists()
            if not is_package and (module_names := _list_module_names(directory)):
                source_roots[str(directory)] = module_names
                break
    return source_roots


def iter_external_imports(
    command_line: str,
    tree: Path,
    variables: Mapping[str, str],
    confine: Callable[[Command], Command],
) -> Iterator[tuple[str, str]]:
    """Yield the name and origin of each module of `tree` that `command_line` would find elsewhere.

    A copy in a `site-packages` inside the tree counts as elsewhere. Raises `InvalidRequestError` if
    an interpreter does not start within the timeout.
    """
    module_names = sorted({name for names in find_source_roots(tree).values() for name in names})
    if not module_names:
        return
    directory = _find_start_directory(command_line, tree)
    for argv, probe_variables in _iter_probe_commands(command_line, directory, variables):
        probe = Command([*argv, *module_names], tree, probe_variables, _PROBE_TIMEOUT_SECONDS)
        if directory != tree:  # A sandbox starts every command at the root of the tree.
            probe = replace(probe, argv=[*_RUN_IN_DIRECTORY, str(directory), *probe.argv])
        output = _run_probe(confine(probe), interpreter=argv[0])
        for name, reported_origin in _PROBE_OUTPUT_LINE.findall(output):
            origin = (directory / reported_origin).resolve()
            if not origin.is_relative_to(tree) or "site-packages" in origin.relative_to(tree).parts:
                yield name, str(origin)


def _find_start_directory(command_line: str, tree: Path) -> Path:
    """Return the directory of `tree` to which `command_line` changes first, or else `tree`."""
    match _split_command_line(command_line):
        case ["cd", name, *_] if (tree / name).resolve().is_relative_to(tree):
            return tree / name
    return tree


def _list_module_names(directory: Path) -> list[str]:
    names = {file.stem for file in directory.glob("*.py")}
    names |= {file.parent.name for file in directory.glob("*/__init__.py")}
    if directory.name == "src":  # Elsewhere, a directory of packages is rarely a namespace package.
        names |= {file.parents[1].name for file in directory.glob("*/*/__init__.py")}
    names -= _EXCLUDED_MODULE_NAMES
    return sorted(name for name in names if name.isidentifier() and not name.startswith("__"))


def _run_probe(probe: Command, interpreter: str) -> str:
    try:
        process = subprocess.run(
            probe.argv,
            cwd=probe.cwd,
            env=probe.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=probe.timeout,
            check=False,  # If the interpreter cannot start, the check itself will fail.
        )
    except subprocess.TimeoutExpired:
        raise InvalidRequestError(
            f"{interpreter} did not start within {probe.timeout} seconds. "
            "Repair that Python environment.",
            code="interpreter-timeout",
        ) from None
    return os.fsdecode(process.stdout)


def _iter_probe_commands(
    command_line: str, directory: Path, variables: Mapping[str, str]
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """Yield the argv and variables of a probe that starts like each Python program in a command."""
    variables = dict(variables)
    tokens = _split_command_line(command_line)
    for index, token in enumerate(tokens):
        if token.startswith("PYTHONPATH="):
            variables["PYTHONPATH"] = _expand_python_path(token, variables.get("PYTHONPATH", ""))
        elif interpreter := _find_interpreter(token, directory, variables):
            options = []
            if _INTERPRETER_NAME.fullmatch(os.path.basename(token)):
                options = list(takewhile(lambda text: text.startswith("-"), tokens[index + 1 :]))
            boolean_options = filter(_BOOLEAN_OPTIONS.fullmatch, options)
            launch_mode = "module" if {"-m", "-c"}.intersection(options) else "script"
            yield [interpreter, *boolean_options, "-c", PROBE_SOURCE, launch_mode], dict(variables)


def _expand_python_path(assignment: str, inherited_value: str) -> str:
    """Return the value of `PYTHONPATH=...`, with `$PYTHONPATH`, `$PWD` and `$(pwd)` expanded."""
    value = assignment.partition("=")[2]
    value = re.sub(r"\$\{?PYTHONPATH\}?", lambda _: inherited_value, value)
    return re.sub(r"\$\{?PWD\}?|\$\(pwd\)", ".", value)


def _split_command_line(command_line: str) -> list[str]:
    lexer = shlex.shlex(command_line, posix=True, punctuation_chars=";&|")
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:  # The shell will reject the syntax too, so the check will fail.
        return []


def _find_interpreter(token: str, directory: Path, variables: Mapping[str, str]) -> str | None:
    """Return the path of the Python interpreter that `token` names, or that runs it as a script."""
    search_path = variables.get("PATH")
    command = str(directory / os.path.expanduser(token)) if "/" in token else token
    if not (program := shutil.which(command, path=search_path)):
        return None
    if _INTERPRETER_NAME.fullmatch(os.path.basename(program)):
        return program
    if not os.access(program, os.R_OK):
        return None
    with open(program, "rb") as file:
        header = _SCRIPT_HEADER.match(file.read(_SCRIPT_HEADER_BYTES))
    return shutil.which(os.fsdecode(header[1]), path=search_path) if header else None
