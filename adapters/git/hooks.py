"""Adds relook to a git hook and removes it, leaving whatever else the hook does intact.

relook's lines go into the existing script, since many hooks depend on their own path. They run the
command in the repository's config key `relook.<hook>`, and do nothing without it. So a hook that is
committed, or shared by several repositories, has no local path and affects only those who opt in.
"""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path
from typing import Literal

from relook.adapters import filesystem
from relook.adapters.git import storage
from relook.adapters.git.runner import Git, get_clean_environment
from relook.engine.errors import InvalidRequestError

type HookName = Literal["pre-push", "pre-commit"]

_SHEBANG = b"#!/bin/sh\n"
_SHELL_SHEBANG = re.compile(rb"#!.*[/ ](?:ba|da|k|z)?sh(?: .*)?\n")
_BLOCK = re.compile(rb"^# relook: begin\n.*?^# relook: end\n", re.DOTALL | re.MULTILINE)
# The rest of the script runs first, so a failing linter costs no model call. Both get the input.
_BLOCK_TEMPLATE = """\
# relook: begin
if [ -z "${{RELOOK_IN_HOOK-}}" ] && relook_command=$(git config --local --get relook.{name}); then
  relook_input=$(cat)
  relook_print_input() {{ [ -z "$relook_input" ] || printf '%s\\n' "$relook_input"; }}
  relook_print_input | RELOOK_IN_HOOK=1 {interpreter}"$0" "$@" || exit
  relook_print_input | eval "$relook_command"
  exit
fi
# relook: end
"""
# A hook finds its files relative to its own path, as in `$0.d/*` or `../../scripts`. So a moved
# hook keeps its name and its depth, and has a link to each of its former siblings.
_MOVED_DIRECTORY_SUFFIX = ".before-relook-{name}"
_WRAPPER_TEMPLATE = """\
#!/bin/sh
directory=$(CDPATH= cd -- "$(dirname "$0")" && pwd -P)
moved_directory="$directory{suffix}"
[ -d "$moved_directory" ] || exit 0
for sibling in "$directory"/* "$directory"/.[!.]*; do
  link="$moved_directory/${{sibling##*/}}"
  if [ -e "$sibling" ] && [ "$sibling" != "$directory/{name}" ] && [ ! -e "$link" ]; then
    ln -s "../${{directory##*/}}/${{sibling##*/}}" "$link"
  fi
done
[ ! -x "$moved_directory/{name}" ] || exec "$moved_directory/{name}" "$@"
"""


def locate_hook(root: Path, name: str) -> Path:
    """Return the file that git runs as the hook `name` of the checkout `root`."""
    git = Git(root, get_clean_environment())  # Other runners override `core.hooksPath`.
    return root / git.read_text("rev-parse", "--git-path", f"hooks/{name}")


class Hook:
    """The hook `name` of the checkout at `root`. Its script is at `path`."""

    def __init__(self, root: Path, name: HookName) -> None:
        self._root = root
        self._name = name
        self._git = Git.from_checkout(root)
        path = locate_hook(root, name)
        # Husky generates `.husky/_` anew at each install, and runs `sh -e .husky/<hook>`.
        self._is_husky = path.parent.name == "_" and (path.parent / "h").is_file()
        self.path = path.parent.parent / name if self._is_husky else path
        suffix = _MOVED_DIRECTORY_SUFFIX.format(name=name)
        self._moved_path = Path(f"{self.path.parent.resolve()}{suffix}", name)
        self._wrapper = _WRAPPER_TEMPLATE.format(name=name, suffix=suffix).encode()

    def install_command(self, command: str) -> None:
        """Make the hook run the shell `command` last. It replaces any earlier command."""
        if self._needs_wrapper():
            self._move_hook()
        script = self._read_script()
        if script is None:
            script = self._wrapper if os.path.lexists(self._moved_path) else _SHEBANG
        shebang = _SHELL_SHEBANG.match(script)
        offset = shebang.end() if shebang else 0
        interpreter = "sh -e " if self._is_husky else ""
        block = _BLOCK_TEMPLATE.format(name=self._name, interpreter=interpreter).encode()
        self._write_script(script[:offset] + block + script[offset:])
        self._git("config", "--local", "--replace-all", f"relook.{self._name}", command)

    def uninstall_command(self) -> bool:
        """Undo `install_command`, and return whether the repository had a command."""
        key = f"relook.{self._name}"
        was_installed = self._git.try_read_text("config", "--local", "--get", key) is not None
        if was_installed:
            self._git("config", "--local", "--unset-all", key)
        if self._has_block() and not self._is_shared_with_other_repositories():
            self._remove_block()
        return was_installed

    def _remove_block(self) -> None:
        script = self._read_script()
        if script == self._wrapper and os.path.lexists(self._moved_path):
            self._restore_hook()
        elif script and script != _SHEBANG:
            self._write_script(script)
        else:
            self.path.unlink()

    def _move_hook(self) -> None:
        if os.path.lexists(self._moved_path):
            raise InvalidRequestError(
                f"{self.path} must be moved to {self._moved_path}, which has an earlier hook;"
                " delete the one that you do not need",
                code="hook-conflict",
            )
        self._moved_path.parent.mkdir(exist_ok=True)
        self.path.rename(self._moved_path)

    def _restore_hook(self) -> None:
        self._moved_path.replace(self.path)
        for link in filter(Path.is_symlink, list(self._moved_path.parent.iterdir())):
            link.unlink()
        with suppress(OSError):  # The hook may have written files beside itself.
            self._moved_path.parent.rmdir()

    def _needs_wrapper(self) -> bool:
        """Return whether the hook exists, and is not a shell script that relook may edit."""
        if self.path.is_symlink():
            return True
        if not self.path.exists() or self._is_husky:
            return False
        return not (os.access(self.path, os.X_OK) and _SHELL_SHEBANG.match(self.path.read_bytes()))

    def _is_shared_with_other_repositories(self) -> bool:
        (config_path,) = storage.locate_git_paths(self._git, "config")
        directory = self.path.parent.resolve()
        return not any(map(directory.is_relative_to, (self._root, config_path.parent)))

    def _has_block(self) -> bool:
        is_regular_file = self.path.is_file() and not self.path.is_symlink()
        return is_regular_file and bool(_BLOCK.search(self.path.read_bytes()))

    def _read_script(self) -> bytes | None:
        """Return the script without relook's lines, or None if there is no script."""
        return _BLOCK.sub(b"", self.path.read_bytes()) if self.path.exists() else None

    def _write_script(self, script: bytes) -> None:
        mode = stat.S_IMODE(self.path.stat().st_mode) if self.path.exists() else 0o755
        temporary_path = self.path.with_name(f"{self._name}.relook-new")
        filesystem.write_atomically(temporary_path, script)
        temporary_path.chmod(mode)  # Before the rename, so that a crash never disables the hook.
        temporary_path.replace(self.path)
