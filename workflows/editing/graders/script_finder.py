"""Finds the scripts that a check runs, directly or through task runners and other scripts.

The analysis is static. Where a path is computed at run time, every plausible script counts.
"""

import fnmatch
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Sequence

from relook.workflows.editing.graders import computed_paths
from relook.workflows.editing.graders.script_paths import (
    DATA_SUFFIXES,
    SCRIPT_SUFFIXES,
    SHELL_SUFFIXES,
    SOURCE_DIRECTORY,
    TEST_DATA_PATH,
    TOOLING_PATH,
    is_tooling_script,
    join_path,
    list_module_paths,
)
from relook.workflows.editing.graders.shell_syntax import (
    COMMAND_PREFIX,
    COMMAND_SUBSTITUTION,
    DIRECTORY_EXPRESSION,
    LOG_FILTER,
    OUTPUT_REDIRECTION,
    PIPELINE_SEPARATOR,
    STRING_LITERAL,
    expand_variables,
    get_option,
    is_output_tested,
)
from relook.workflows.editing.graders.task_files import (
    CONFIG_FILES_BY_RUNNER,
    CONFIG_KEY,
    INCLUDE,
    PACKAGE_MANAGERS,
    RULE_FILES_BY_RUNNER,
    TEST_RUNNERS,
    WORKSPACE_OPTION,
    iter_strings,
    parse_config,
    parse_rules,
)

_FILE_WRITE = re.compile(r"""write|dump\(|["'][wa]b?["']""")
_SHELL_SHEBANG = re.compile(r"#!.*\b(?:ba|da|z|k)?sh\b")

_IMPORT = re.compile(r"^\s*(?:from +([\w.]+) +import +\(?(\w+)|import +([\w.]+))", re.MULTILINE)


class ScriptFinder:
    """Follows command lines through the files `paths`, whose content `read_text` returns.

    A program whose output is piped, substituted or saved is the code under test, and so is one
    that a script runs from a source directory. Neither is a result, unless `is_tooling_script`.
    The saved output of a shell script counts only if another command tests it.
    """

    def __init__(self, paths: Collection[str], read_text: Callable[[str], str]) -> None:
        self._paths = paths
        self._read_text = read_text
        self.command_lines: list[str] = []  # The pipelines of the visited shell text.
        self._scripts: set[str] = set()
        self._candidates = computed_paths.CandidateScripts(paths)
        self._visited_tasks: set[tuple[str, str]] = set()  # Each is a path and a task name.

    def find_scripts(self, commands: Iterable[str]) -> set[str]:
        for command in commands:
            self._visit_shell(command, "", source_path=None)
        return self._scripts

    def _visit_shell(self, text: str, directory: str, source_path: str | None) -> None:
        """Visit the commands of `text`, which is from `source_path` or else from the user."""
        text = re.sub(r"(?m)^\s*#.*", "", text.replace("\r", "").replace("\\\n", " "))
        text = expand_variables(text)
        source_text = text
        # A loop runs the files that its list names.
        text = re.sub(r"\bfor \w+ in (\S+\.(?:sh|bash|bats))\b", r"\1", text)
        substitutions = ["".join(groups) for groups in COMMAND_SUBSTITUTION.findall(text)]
        text = COMMAND_SUBSTITUTION.sub("", DIRECTORY_EXPRESSION.sub("./", text))
        # A subshell or a recipe line can restore the directory, so every candidate is tried.
        directories = [directory, *([posixpath.dirname(source_path)] if source_path else [])]
        pipelines = [*PIPELINE_SEPARATOR.split(text), *(f"{inner} |" for inner in substitutions)]
        self.command_lines += pipelines
        for pipeline in pipelines:
            commands = pipeline.split("|")
            for index, command in enumerate(commands, 1):
                words = [word.strip("'\"()") for word in re.sub("[\"']", "", command).split()]
                if words[:1] == ["cd"] and words[1:]:
                    quoted_name = STRING_LITERAL.search(command)
                    name = quoted_name[2] if quoted_name and words[2:] else words[1]
                    directories.insert(0, join_path(directories[0], name))
                    directories.append(join_path(directory, name))
                    continue
                is_piped = any(not LOG_FILTER.match(consumer) for consumer in commands[index:])
                is_captured = is_piped or is_output_tested(command, pipelines)
                is_redirected = bool(OUTPUT_REDIRECTION.search(command))
                is_nested = source_path is not None
                self._visit_command(words, directories, is_captured, is_redirected, is_nested)
                input_names = re.split(r"""[\s<="']+""", OUTPUT_REDIRECTION.sub("", command))
                self._add_data_files(filter(TEST_DATA_PATH.search, input_names), directories)
        if computed_paths.has_computed_command(source_text):
            self._visit_candidates(source_text, directory)

    def _visit_candidates(self, text: str, directory: str) -> None:
        """Visit every script that `text` may run, since it computes a path at run time."""
        for path in filter(self._is_script, self._candidates.take_paths(text)):
            self._visit_script(path, directory)

    def _visit_command(
        self,
        words: Sequence[str],
        directories: Sequence[str],
        is_captured: bool,
        is_redirected: bool,
        is_nested: bool,
    ) -> None:
        words = [word.lstrip("@+") for word in words if word]
        # `./run` and `ci/go` are files, although their names are also prefixes.
        index = next(
            (
                index
                for index, word in enumerate(words)
                if not COMMAND_PREFIX.fullmatch(word) or self._resolve_paths(word, directories)
            ),
            None,
        )
        if index is None:
            return
        prefixes, program, arguments = words[:index], words[index], words[index + 1 :]
        runs_package_script = "node" in prefixes and "--run" in prefixes
        if runs_package_script:
            self._visit_runner("npm", [program], directories)
        for position, word in enumerate([program, *arguments]):  # A wrapper may precede a runner.
            self._visit_runner(posixpath.basename(word), arguments[position:], directories)
        names = list_module_paths(program) if "-m" in prefixes else [program]
        if "node" in prefixes:
            names.append(f"{program}.js")
        if not TEST_RUNNERS.isdisjoint(words):
            self._visit_test_arguments(words[index:], directories)
        for path in (path for name in names for path in self._resolve_paths(name, directories)):
            is_under_test = is_captured or (is_nested and bool(SOURCE_DIRECTORY.search(path)))
            is_under_test |= is_redirected and not self._is_shell_script(path)
            if not is_under_test or (TOOLING_PATH.search(path) and self._is_script(path)):
                self._visit_script(path, directories[0])
        self._visit_wrapped_scripts(program, arguments, directories)
        if program in ("diff", "cmp"):
            self._add_expected_output(arguments, directories)

    def _add_expected_output(self, arguments: Sequence[str], directories: Sequence[str]) -> None:
        """Add the only committed operand of a comparison, whose other operand is an output."""
        paths = {*self._resolve_paths(word, directories) for word in arguments}
        data_paths = [path for path in paths if not self._is_script(path)]
        if len(data_paths) == 1 and not SOURCE_DIRECTORY.search(data_paths[0]):
            self._scripts.update(data_paths)

    def _visit_wrapped_scripts(
        self, program: str, arguments: Sequence[str], directories: Sequence[str]
    ) -> None:
        """Visit the arguments that an unknown wrapper, or an option such as `--require`, runs."""
        if not (program in ("grep", "cat", "diff", "cmp", "test", "[") or "lint" in program):
            for word in arguments:
                for path in self._resolve_paths(word.rpartition("=")[2], directories):
                    is_wrapped = path.endswith(SHELL_SUFFIXES) or word.startswith("./")
                    if is_wrapped and TOOLING_PATH.search(path) and self._is_script(path):
                        self._visit_script(path, directories[0])

    def _visit_test_arguments(self, arguments: Sequence[str], directories: Sequence[str]) -> None:
        """Add the tests that a runner is given, such as `checks/`, whose names may not say so."""
        for word in arguments:
            name = word.partition("::")[0].rstrip("/")
            if TOOLING_PATH.search(name) and not SOURCE_DIRECTORY.search(f"{name}/"):
                for pattern in (name, f"{name}/*"):
                    self._scripts.update(self._resolve_paths(pattern, directories))

    def _visit_runner(
        self, name: str, arguments: Sequence[str], directories: Sequence[str]
    ) -> None:
        if name in PACKAGE_MANAGERS:
            self._visit_package_manager(arguments, directories)
        elif name in RULE_FILES_BY_RUNNER:
            subdirectory = get_option(arguments, "-C", "--directory")
            file_name = get_option(arguments, "-f", "--file", "--justfile")
            targets = [
                word
                for word in arguments
                if word not in (subdirectory, file_name) and not re.search(r"^[-\d]|[=>]", word)
            ]
            directories = [join_path(directory, subdirectory) for directory in directories]
            for candidate in [file_name] if file_name else RULE_FILES_BY_RUNNER[name]:
                for path in self._resolve_paths(candidate, directories):
                    directory = directories[0] if file_name else posixpath.dirname(path)
                    self._visit_rules(path, targets, directory)
        else:
            for file_name in CONFIG_FILES_BY_RUNNER.get(name, ()):
                for path in self._resolve_paths(file_name, directories):
                    self._visit_config(path, name)

    def _visit_script(self, path: str, directory: str) -> None:
        if not self._mark_visited(path, directory):
            return
        if self._is_shell_script(path):
            self._visit_shell(self._read_text(path), directory, path)
        else:
            self._visit_program(path, directory)

    def _visit_program(self, path: str, directory: str) -> None:
        """Visit the imports and string literals of `path`, which is not a shell script."""
        text = self._read_text(path)
        directories = [directory, posixpath.dirname(path)]
        names = [
            name
            for package, member, module in _IMPORT.findall(text)
            for module_name in (package or module, f"{package}.{member}")
            for name in list_module_paths(module_name.lstrip("."))
        ]
        input_names: list[str] = []
        for line in text.splitlines():
            words = " ".join(literal for _, literal in STRING_LITERAL.findall(line)).split()
            names += [word + suffix for word in words for suffix in ("", ".js", ".ts", ".rb")]
            if not _FILE_WRITE.search(line):
                input_names += words
            if words:
                self._visit_runner(words[0], words[1:], directories)
        # A script also imports and reads the product, so only other tooling counts.
        uses_product_code = False
        for name in dict.fromkeys(names):
            for other_path in self._resolve_paths(name, directories, expands_globs=False):
                is_tooling = is_tooling_script(other_path) and self._is_script(other_path)
                if is_tooling and not SOURCE_DIRECTORY.search(other_path):
                    self._visit_script(other_path, directory)
                elif other_path.endswith(SCRIPT_SUFFIXES):
                    uses_product_code = True
        if not uses_product_code:  # A data file may then be the product that the script validates.
            input_names = list(filter(TEST_DATA_PATH.search, input_names))
        self._add_data_files(input_names, directories)
        if computed_paths.has_computed_call(text):
            self._visit_candidates(text, directory)

    def _add_data_files(self, names: Iterable[str], directories: Sequence[str]) -> None:
        """Add the data files that `names` denote, except those in a source directory."""
        for name in names:
            if name.endswith(DATA_SUFFIXES):
                paths = self._resolve_paths(name, directories)
                self._scripts.update(path for path in paths if not SOURCE_DIRECTORY.search(path))

    def _visit_rules(self, path: str, targets: Sequence[str], directory: str) -> None:
        """Visit the recipes of `targets` and their prerequisites, in a Makefile or a justfile."""
        text = self._read_with_includes(path, directory, set())
        text = expand_variables(text).replace("$(MAKE)", "make").replace("${MAKE}", "make")
        rules = parse_rules(text)
        default_goals = re.findall(r"\.DEFAULT_GOAL *:?= *(\S+)", text) or [
            target for target in rules if not target.startswith(".")
        ]
        pending_targets = list(targets or default_goals[:1])
        while pending_targets:
            target = pending_targets.pop()
            if not self._mark_visited(path, target):
                continue
            # A target with an unexpanded variable may be any of them.
            pattern = re.sub(r"\$.*", "*", target)
            for name, (prerequisites, recipe) in rules.items():
                is_pattern_rule = fnmatch.fnmatchcase(target, name.replace("%", "*"))
                if is_pattern_rule or fnmatch.fnmatchcase(name, pattern):
                    pending_targets += prerequisites
                    self._visit_shell("\n".join(recipe).replace("$$", "$"), directory, path)

    def _read_with_includes(self, path: str, directory: str, included_paths: set[str]) -> str:
        included_paths.add(path)
        self._scripts.add(path)
        texts = [self._read_text(path).replace("\r", "").replace("\\\n", " ")]
        names = " ".join(INCLUDE.findall(expand_variables(texts[0])))
        for name in DIRECTORY_EXPRESSION.sub("./", names).split():
            for other_path in self._resolve_paths(name.strip("'\")"), [directory]):
                if other_path not in included_paths:
                    texts.append(self._read_with_includes(other_path, directory, included_paths))
        return "\n".join(texts)

    def _visit_package_manager(self, arguments: Sequence[str], directories: Sequence[str]) -> None:
        manifest_paths = self._resolve_paths("package.json", directories)
        patterns = ["test" if word == "t" else word.removeprefix("npm:") for word in arguments]
        selects_packages = any(map(WORKSPACE_OPTION.match, arguments))
        if selects_packages or self._resolve_paths("turbo.json", directories):
            manifest_paths = [p for p in self._paths if posixpath.basename(p) == "package.json"]
        for path in manifest_paths:
            manifest = parse_config(path, self._read_text(path))
            scripts = manifest.get("scripts")
            for name, command in scripts.items() if isinstance(scripts, dict) else ():
                names = (name, name.removeprefix("pre"), name.removeprefix("post"))
                is_selected = any(fnmatch.filter(names, pattern) for pattern in patterns)
                if is_selected and self._mark_visited(path, name):
                    self._visit_shell(str(command), posixpath.dirname(path), path)

    def _visit_config(self, path: str, runner: str) -> None:
        directory, text = posixpath.dirname(path), self._read_text(path)
        if path.endswith(".py"):
            self._visit_script(path, directory)
        elif self._mark_visited(path, runner):
            config = parse_config(path, text)
            if path.endswith("pyproject.toml"):
                config = config.get("tool", {}).get(runner, {})
            elif not config:
                # The commands of an INI or YAML file are bare values, and others are quoted.
                literals = [literal for _, literal in STRING_LITERAL.findall(text)]
                config = {"values": CONFIG_KEY.sub("", text), "literals": "\n".join(literals)}
            self._visit_shell("\n".join(iter_strings(config)), directory, path)

    def _mark_visited(self, path: str, task: str) -> bool:
        """Add `path` to the result, and return whether this is the first visit of its `task`."""
        self._scripts.add(path)
        is_new = (path, task) not in self._visited_tasks
        self._visited_tasks.add((path, task))
        return is_new

    def _is_shell_script(self, path: str) -> bool:
        text = self._read_text(path)
        has_no_type = "." not in posixpath.basename(path) and not text.startswith("#!")
        return path.endswith(SHELL_SUFFIXES) or bool(_SHELL_SHEBANG.match(text)) or has_no_type

    def _is_script(self, path: str) -> bool:
        return path.endswith(SCRIPT_SUFFIXES) or self._read_text(path).startswith("#!")

    def _resolve_paths(
        self, name: str, directories: Iterable[str], *, expands_globs: bool = True
    ) -> list[str]:
        """Return the files that `name`, which may be a glob, denotes in any of `directories`."""
        paths = dict.fromkeys(join_path(directory, name) for directory in directories)
        if expands_globs and "*" in name and re.search(r"\w", name) and "/" in name:
            return [match for path in paths for match in fnmatch.filter(self._paths, path)]
        return [path for path in paths if path in self._paths]
