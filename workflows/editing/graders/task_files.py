"""Parses the files of task runners, such as Makefiles and package manifests."""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_RULE = re.compile(r"@?([^\s:=#][^:=#]*)::?(?![:=])(.*)")
INCLUDE = re.compile(r"^(?:-?include|import) +(.+)$", re.MULTILINE)
CONFIG_KEY = re.compile(r"^\s*(?:- +)?(?:[\w.-]+ *[=:](?: +|$))?", re.MULTILINE)

WORKSPACE_OPTION = re.compile(r"-[rwCF]|--(?:recursive|filter|prefix|dir|cwd)|(?:--)?workspace")

PACKAGE_MANAGERS = frozenset(
    "npm pnpm yarn bun npm-run-all run-s run-p concurrently turbo lerna nx".split()
)
TEST_RUNNERS = frozenset("pytest unittest mocha jest vitest ava bats rspec --test".split())
RULE_FILES_BY_RUNNER = frozendict(
    make=("GNUmakefile", "makefile", "Makefile"),
    gmake=("GNUmakefile", "makefile", "Makefile"),
    just=("justfile", "Justfile", ".justfile"),
)
# These runners' tasks are not resolved by name: every command in their configuration is followed.
CONFIG_FILES_BY_RUNNER = frozendict(
    {
        "tox": ("tox.ini", "tox.toml", "setup.cfg", "pyproject.toml"),
        "nox": ("noxfile.py",),
        "invoke": ("tasks.py",),
        "inv": ("tasks.py",),
        "rake": ("Rakefile",),
        "task": ("Taskfile.yml", "Taskfile.yaml", "deno.json"),
        "pre-commit": (".pre-commit-config.yaml",),
        "prek": (".pre-commit-config.yaml",),
        "composer": ("composer.json",),
        "mise": ("mise.toml", ".mise.toml"),
        "ctest": ("CMakeLists.txt",),
        **dict.fromkeys(("hatch", "pdm", "poe", "pixi"), ("pyproject.toml", "hatch.toml")),
    }
)


def parse_rules(text: str) -> dict[str, tuple[list[str], list[str]]]:
    """Return the prerequisites and the recipe lines of each target, in order of definition."""
    rules: dict[str, tuple[list[str], list[str]]] = {}
    targets: list[str] = []
    for line in text.splitlines():
        if line[:1].isspace():
            for target in targets:
                rules[target][1].append(line.strip().lstrip("@+-"))
        elif match := _RULE.fullmatch(line):
            targets = match[1].split()
            prerequisites, _, inline_recipe = match[2].partition("#")[0].partition(";")
            for target in targets:
                rule = rules.setdefault(target, ([], []))
                rule[0].extend(prerequisites.split())
                rule[1].append(inline_recipe)
    return rules


def parse_config(path: str, text: str) -> dict[str, Any]:
    """Return the content of a JSON or TOML file, or an empty table for any other or invalid one."""
    with suppress(ValueError):
        config = tomllib.loads(text) if path.endswith(".toml") else json.loads(text)
        if isinstance(config, dict):
            return config
    return {}


def iter_strings(value: object) -> Iterator[str]:
    """Yield each string in `value`. A list of strings is also joined, since it may be an argv."""
    match value:
        case str():
            yield CONFIG_KEY.sub("", value)
        case dict():
            for item in value.values():
                yield from iter_strings(item)
        case list():
            yield " ".join(item for item in value if isinstance(item, str))
            for item in value:
                yield from iter_strings(item)
