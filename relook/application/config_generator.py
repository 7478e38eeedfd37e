"""Proposes a `relook.toml` from the files of a project. It executes none of them."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from relook.adapters.git.runner import Git, find_repository_root
from relook.application.settings import REPOSITORY_CONFIG_NAME, REVIEW_CONFIG_NAME, ReviewConfig
from relook.engine.errors import InvalidRequestError
from relook.workflows.core.input_files import parse_json, read_text


class PackageManager(NamedTuple):
    program: str
    install_command: str


PYTHON_CONFIG_NAMES = ("pyproject.toml", "setup.cfg", "mypy.ini")
MYPY_SECTION = re.compile(r"^\[(tool\.)?mypy\].*?(?=^\[|\Z)", re.MULTILINE | re.DOTALL)
MYPY_TARGETS = re.compile(r"^(files|packages|modules)\b", re.MULTILINE)
PACKAGE_MANAGERS_BY_LOCK_FILE = frozendict(
    {
        "pnpm-lock.yaml": PackageManager("pnpm", "pnpm install --frozen-lockfile"),
        "yarn.lock": PackageManager("yarn", "yarn install --frozen-lockfile"),
        "package-lock.json": PackageManager("npm", "npm ci"),
    }
)
DEFAULT_PACKAGE_MANAGER = PackageManager("npm", "npm install --no-package-lock")
NODE_SCRIPTS = ("lint", "typecheck", "test")
CHECKS_BY_BUILD_FILE = frozendict(
    {
        "Cargo.toml": ("cargo test",),
        "go.mod": ("go vet ./...", "go test ./..."),
        "pom.xml": ("mvn -q test",),
        "gradlew": ("./gradlew test",),
    }
)
MAKE_TARGETS = ("lint", "check", "test")
LOCK_FILE_PATTERNS = ("*.lock", "package-lock.json", "pnpm-lock.yaml", "go.sum")
VENDORED_PATTERNS = ("vendor/", "third_party/", "node_modules/", "dist/")
GENERATED_PATTERNS = ("*.min.js", "*.min.css", "*.snap", "*_pb2.py", "*.pb.go")
OPTIONAL_SETTINGS_TEXT = """\
# By default, each role uses an installed agent. `relook doctor` shows which are ready.
# reviewer = "codex"
# fixer = "claude"

# An exhausted budget stops a run, and `relook resume --budget` raises it.
# [budgets]
# calls = 200
"""


class ConfigProposal(NamedTuple):
    """The proposed `text` of the repository's config file at `path`."""

    path: Path
    text: str

    def write_file(self) -> None:
        """Create the file. Raises `InvalidRequestError` if it exists."""
        try:
            with self.path.open("x", encoding="utf-8") as stream:
                stream.write(self.text)
        except FileExistsError:
            raise InvalidRequestError(
                f"{self.path} exists; --dry-run prints a proposal to compare with it",
                code="config-exists",
            ) from None


def propose_config(working_directory: Path) -> ConfigProposal:
    """Return a proposal for the repository that contains `working_directory`."""
    if not (root := find_repository_root(working_directory)):
        raise InvalidRequestError(
            f"{working_directory} is not in a git repository; change to your project's, or run"
            " `git init`",
            code="not-a-repository",
        )
    return ConfigProposal(root / REPOSITORY_CONFIG_NAME, _ConfigGenerator(root).generate_text())


class _ConfigGenerator:
    def __init__(self, root: Path) -> None:
        self._root = root
        git = Git.from_checkout(root)
        names = git.read_records("ls-files", "-z", "-co", "--exclude-standard")
        self._paths = [os.fsdecode(name) for name in names]

    def generate_text(self) -> str:
        lines = self._format_checks()
        has_node_checks = any(map(self._can_run, self._detect_node_checks()))
        if has_node_checks and not (self._root / "node_modules").is_dir():
            lines.append(f"setup = {json.dumps(self._detect_package_manager().install_command)}")
        patterns = (*LOCK_FILE_PATTERNS, *VENDORED_PATTERNS, *GENERATED_PATTERNS)
        if excluded_patterns := [pattern for pattern in patterns if self._has_file(pattern)]:
            lines += [
                "",
                "# No reviewer reads these.",
                f"exclude = {json.dumps(excluded_patterns)}",
            ]
        return "\n".join([*lines, "", OPTIONAL_SETTINGS_TEXT])

    def _format_checks(self) -> list[str]:
        if self._has_review_config_checks():
            return [
                f"# The checks are the `dod` of {REVIEW_CONFIG_NAME}. Any here would replace them."
            ]
        checks = [
            *self._detect_python_checks(),
            *self._detect_node_checks(),
            *self._detect_build_tool_checks(),
        ]
        if not any(map(self._can_run, checks)):
            checks += self._detect_make_checks()
        if not checks:
            return ["# No tests were detected. Name what must pass:", '# checks = ["make test"]']
        lines = []
        if runnable_checks := list(filter(self._can_run, checks)):
            lines.append("# These must pass, in a private checkout.")
            lines.append(f"checks = {json.dumps(runnable_checks)}")
        if other_checks := [check for check in checks if check not in runnable_checks]:
            lines.append(
                f"# Install their programs, then add to `checks`: {', '.join(other_checks)}"
            )
        return lines

    def _can_run(self, check: str) -> bool:
        """Return whether the program of `check` is on the search path that a check gets."""
        program = check.split()[0]
        if "/" in program:
            return os.access(self._root / program, os.X_OK)
        directories = [str(path.with_name("bin")) for path in self._root.glob("*/pyvenv.cfg")]
        return bool(
            shutil.which(program, path=os.pathsep.join([*directories, *os.get_exec_path()]))
        )

    def _detect_python_checks(self) -> Iterator[str]:
        config_text = "\n".join(map(self._read_optional_file, PYTHON_CONFIG_NAMES))
        if "[tool.ruff" in config_text or self._has_file("/ruff.toml", "/.ruff.toml"):
            yield "ruff check"
        if mypy_section := MYPY_SECTION.search(config_text):
            yield "mypy" if MYPY_TARGETS.search(mypy_section[0]) else "mypy ."
        vendored_exclusions = (f"!**/{pattern}**" for pattern in VENDORED_PATTERNS)
        has_tests = self._has_file("test_*.py", "*_test.py", *vendored_exclusions)
        if has_tests or "[tool.pytest" in config_text or self._has_file("/pytest.ini"):
            yield "pytest -q"

    def _detect_node_checks(self) -> Iterator[str]:
        try:
            scripts = dict(json.loads(self._read_optional_file("package.json"))["scripts"])
        except ValueError, KeyError, TypeError:
            return
        for name in NODE_SCRIPTS:
            # `npm init` writes a test script that only fails.
            if name in scripts and "no test specified" not in str(scripts[name]):
                yield f"{self._detect_package_manager().program} run {name}"

    def _detect_package_manager(self) -> PackageManager:
        for lock_file, package_manager in PACKAGE_MANAGERS_BY_LOCK_FILE.items():
            if self._has_file(f"/{lock_file}"):
                return package_manager
        return DEFAULT_PACKAGE_MANAGER

    def _detect_build_tool_checks(self) -> Iterator[str]:
        for build_file, checks in CHECKS_BY_BUILD_FILE.items():
            if self._has_file(f"/{build_file}"):
                yield from checks

    def _detect_make_checks(self) -> list[str]:
        makefile = self._read_optional_file("Makefile")
        targets = re.findall(r"^(\w+)\s*:(?!=)", makefile, re.MULTILINE)
        return [f"make {target}" for target in MAKE_TARGETS if target in targets]

    def _has_review_config_checks(self) -> bool:
        text = self._read_optional_file(REVIEW_CONFIG_NAME)
        return bool(text and parse_json(ReviewConfig, text, REVIEW_CONFIG_NAME).dod)

    def _has_file(self, *patterns: str) -> bool:
        """Return whether a file matches `patterns`, which have the syntax of .gitignore."""
        return any(GitIgnoreSpec.from_lines(patterns).match_files(self._paths))

    def _read_optional_file(self, name: str) -> str:
        """Return "" for a missing or unreadable file, since the files are only hints."""
        try:
            return read_text(self._root / name)
        except InvalidRequestError:
            return ""
