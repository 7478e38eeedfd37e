"""Installs git hooks that run `review`, and determines what each hook must review."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from relook.adapters.git import storage
from relook.adapters.git.hooks import Hook, HookName
from relook.adapters.git.pushes import RefUpdate, find_pushed_change, parse_ref_updates
from relook.adapters.git.repository import Repository
from relook.adapters.git.runner import find_repository_root
from relook.application.client_context import ClientContext
from relook.engine.errors import InvalidRequestError
lazy from relook.application.detached_driver import RELOOK_COMMAND

HOOK_NAMES: tuple[HookName, ...] = get_args(HookName.__value__)


def install_hook(context: ClientContext, name: str, arguments: Sequence[str]) -> Path:
    """Make the hook `name` review with the command-line `arguments`, and return its script."""
    hook = _open_hook(context, name)
    # An editor's git has another PATH, so the hook names the interpreter.
    command = [*RELOOK_COMMAND, "hook", "run", name, *arguments]
    if context.config_path:
        command += ["--config", str(context.config_path)]
    hook.install_command(shlex.join(command))
    return hook.path


def uninstall_hook(context: ClientContext, name: str) -> bool:
    return _open_hook(context, name).uninstall_command()


def list_pushed_changes(context: ClientContext, hook_input: str) -> list[dict[str, object]]:
    """Return the target options of one `review` run for each branch that a push adds commits to."""
    repository = _require_repository(context)
    updates = parse_ref_updates(hook_input) or _read_framework_updates()
    changes = filter(None, (find_pushed_change(repository, update) for update in updates))
    return [change._asdict() for change in dict.fromkeys(changes)]


def list_staged_changes(context: ClientContext) -> list[dict[str, object]]:
    """Return the target options of the run that reviews a commit, or none for a merge."""
    (merge_head_path,) = storage.locate_git_paths(_require_repository(context).git, "MERGE_HEAD")
    if merge_head_path.exists():
        context.send_note("relook does not review a merge commit, which has other people's work.")
        return []
    return [{"staged": True}]


def _read_framework_updates() -> list[RefUpdate]:
    """Return the update for which the pre-commit framework runs a hook. It keeps git's input."""
    local_ref = os.environ.get("PRE_COMMIT_LOCAL_BRANCH")
    remote_ref = os.environ.get("PRE_COMMIT_REMOTE_BRANCH")
    if not (local_ref and remote_ref):
        return []
    local_id = os.environ.get("PRE_COMMIT_TO_REF", local_ref)
    return [RefUpdate(local_ref, local_id, remote_ref, os.environ.get("PRE_COMMIT_FROM_REF", ""))]


def _open_hook(context: ClientContext, name: str) -> Hook:
    if name not in HOOK_NAMES:
        raise InvalidRequestError(
            f"the hook must be {' or '.join(HOOK_NAMES)}, not {name!r}", code="invalid-option"
        )
    hook = Hook(_require_repository(context).root, name)
    if hook.path.parent.exists() and not hook.path.parent.is_dir():
        raise InvalidRequestError(
            f"core.hooksPath is {hook.path.parent}, which disables hooks; unset it",
            code="not-a-directory",
        )
    return hook


def _require_repository(context: ClientContext) -> Repository:
    if not (root := find_repository_root(context.working_directory)):
        raise InvalidRequestError(
            f"{context.working_directory} is not in a git checkout, so it has no hooks",
            code="not-a-repository",
        )
    return Repository(root)
