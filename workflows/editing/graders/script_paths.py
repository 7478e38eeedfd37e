"""Classifies scripts and test data by their paths."""

import posixpath
import re

SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".bats")
SCRIPT_SUFFIXES = (
    *SHELL_SUFFIXES,
    *".py .js .mjs .cjs .ts .mts .rb .pl .php .lua .awk .go .ps1 .mk".split(),
)
TOOLING_PATH = re.compile(
    r"(?:^|[/_.-])(?:(?:check|test|lint|script|tool)s?|verify|validate|ci|qa|hack|smoke)(?:$|[/_.-])"
)
SOURCE_DIRECTORY = re.compile(r"(?:^|/)(?:src|lib|app|cmd|pkg)/")
DATA_SUFFIXES = tuple(".json .jsonl .yaml .yml .toml .csv .tsv .xml .txt .dat .in .out".split())
TEST_DATA_PATH = re.compile(
    r"(?:^|[/_.-])(?:(?:test)?case|vector|baseline|snapshot|answer|check|test)s?[/_.-]|testdata/"
)


def is_tooling_script(path: str) -> bool:
    """Return whether the name of `path` suggests a development script, and not the product."""
    return path.endswith((*SHELL_SUFFIXES, ".mk")) or bool(TOOLING_PATH.search(path))


def join_path(directory: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(directory, name))


def list_module_paths(module_name: str) -> list[str]:
    stem = module_name.replace(".", "/")
    return [f"{stem}.py", f"{stem}/__main__.py"]
