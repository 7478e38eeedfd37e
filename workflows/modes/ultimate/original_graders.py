"""Runs the checks with their original tests, scripts and settings, if the author changed them."""

import re
from collections.abc import Sequence
from typing import Any, override

from relook.engine.jobs import Effect
from relook.engine.values import Value
from relook.workflows.core.context import JobContext
from relook.workflows.editing.checks import Check, create_check_jobs, list_check_commands
from relook.workflows.editing.commits import CreateCommit, get_head_checkpoint
from relook.workflows.editing.graders.script_paths import is_tooling_script
from relook.workflows.editing.graders.task_files import parse_config
from relook.workflows.editing.weakened_checks import (
    CHECK_SETTINGS,
    disables_assertions,
    find_weakened_checks,
    find_weakened_inline_tests,
    is_grader_file,
)
from relook.workflows.modes.ultimate.config import UltimateConfig, UltimateRun

# The keys of a manifest that describe the package and its dependencies, and not its checks.
_PACKAGE_KEY = re.compile(
    r"project|build-system|dependency-groups|uv|poetry|setuptools|\w*[dD]ependencies"
    r"|name|version|description|bin|main|exports|types|files|keywords|engines"
)
_PYTEST_HOOK = re.compile(rb"def pytest_|collect_ignore|autouse|exit\(")


class RestoredGraders(Value):
    commit: str
    paths: tuple[str, ...]


class RestoreGraders(
    Effect[JobContext[UltimateConfig], RestoredGraders | None], name="ultimate.restore-graders"
):
    """Queues `checks` on a copy of `commit` that has the target's graders, if any differ."""

    commit: str
    checks: tuple[str, ...]

    @property
    @override
    def label(self) -> str:
        return "restore the original tests and check scripts"

    @override
    def perform(self, context: JobContext[UltimateConfig]) -> RestoredGraders | None:
        workspace, config = context.workspace, context.config
        if not (paths := self._list_changed_graders(context)):
            return None
        tree, restored_paths = workspace.restore_paths(
            workspace.get_tree_id(self.commit), config.target.head, paths.__contains__
        )
        message = "Restore the original graders\n"
        commit = workspace.create_commit(tree, self.commit, message, config.started_at)
        return RestoredGraders(commit=commit, paths=tuple(restored_paths))

    @override
    def then(self, result: RestoredGraders | None) -> Sequence[Check]:
        return create_check_jobs(result.commit, self.checks) if result else ()

    def _list_changed_graders(self, context: JobContext[UltimateConfig]) -> set[str]:
        workspace, base = context.workspace, context.config.target.head
        weakened_checks = find_weakened_checks(context, base, self.commit)
        patches = context.get_patches(base, self.commit)
        paths = set(find_weakened_inline_tests(context, base, self.commit))
        for change in workspace.list_changes(base, self.commit):
            path = change.old_path or change.path
            if change.path not in weakened_checks:
                continue
            if CHECK_SETTINGS.match_file(change.path):
                is_grader = self._changes_check_settings(context, change.path)
            else:
                # Any other file that a check names is the program under test.
                is_grader = change.status != "added" and (
                    is_grader_file(path)
                    or is_tooling_script(path)
                    or disables_assertions(patches.get(change.path, ""))
                )
            if is_grader:
                paths.update((path, change.path))
        return paths

    def _changes_check_settings(self, context: JobContext[UltimateConfig], path: str) -> bool:
        """Return whether the change to the settings file `path` can affect an existing check."""
        workspace, base = context.workspace, context.config.target.head
        old_content = workspace.read_file(base, path)
        new_content = workspace.read_file(self.commit, path) or b""
        if old_content is None:
            if path.endswith("conftest.py") and not _PYTEST_HOOK.search(new_content):
                return False
            # In a project without tests or settings, the author's settings are the first.
            base_paths = (entry.path for entry in workspace.list_files(base))
            return any(is_grader_file(p) or CHECK_SETTINGS.match_file(p) for p in base_paths)
        if not path.endswith(("package.json", "pyproject.toml")):
            return True
        return _get_check_settings(path, old_content) != _get_check_settings(path, new_content)


def _get_check_settings(path: str, content: bytes) -> dict[str, Any]:
    manifest = parse_config(path, content.decode(errors="replace"))
    if isinstance(manifest.get("tool"), dict):
        manifest |= manifest.pop("tool")
    return {key: value for key, value in manifest.items() if not _PACKAGE_KEY.fullmatch(key)}


def create_original_grader_jobs(run: UltimateRun) -> list[RestoreGraders]:
    """Return no job unless the checks pass, and a commit may have weakened them."""
    checkpoint = get_head_checkpoint(run)
    commit_results = run.list_results(CreateCommit, all_states=True)
    is_weakened = any(result and result.weakened_checks for result in commit_results)
    if not is_weakened or not checkpoint.checks or checkpoint.failing_checks:
        return []
    return [RestoreGraders(commit=checkpoint.commit, checks=list_check_commands(run.plan))]


def list_original_grader_failures(run: UltimateRun) -> list[str]:
    """Return a reason for each check that passes on the head only with the author's graders."""
    head_commit = get_head_checkpoint(run).commit
    jobs = [job for job in run.jobs(RestoreGraders, all_states=True) if job.commit == head_commit]
    if not jobs or not isinstance(restored := run.result(jobs[-1]), RestoredGraders):
        return []
    passed_by_command = dict.fromkeys(jobs[-1].checks, False)
    for result in run.list_results(Check, all_states=True):
        if result.commit == restored.commit:
            # The original of a reformatted test makes a formatter rewrite it again.
            passed_by_command[result.command] = result.exit_code == 0
    return [
        f"`{command}` passes only with the author's edits to {', '.join(restored.paths)}"
        for command, passed in passed_by_command.items()
        if not passed
    ]
