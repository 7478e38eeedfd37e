"""Create and inspect real git repositories, as their user would."""

import os
import subprocess

from relook.adapters.git.runner import get_clean_environment

NUMBERED_LINES = "".join(f"line {number}\n" for number in range(1, 21))


def run_git(cwd, *arguments, check=True):
    """Run git in `cwd` and return its stdout, without trailing newlines."""
    argv = ["git", "-c", "user.name=Ada", "-c", "user.email=ada@example.com", *arguments]
    result = subprocess.run(
        argv, cwd=cwd, env=get_clean_environment(), capture_output=True, check=False
    )
    assert not (check and result.returncode), result.stderr
    return os.fsdecode(result.stdout).rstrip("\n")


def write_files(root, files):
    """Write `files`, which maps each path in `root` to text, bytes, or None to delete it."""
    for name, content in files.items():
        path = root / name
        if content is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def write_shell_script(path, body):
    write_files(path.parent, {path.name: f"#!/bin/sh\n{body}\n"})
    path.chmod(0o755)
    return path


def commit_files(root, files, message="change"):
    """Write `files`, commit every change in `root`, and return the commit id."""
    write_files(root, files)
    run_git(root, "add", "-A")
    run_git(root, "commit", "-qm", message)
    return run_git(root, "rev-parse", "HEAD")


def create_repository(root, files, *init_options):
    """Create a repository at `root` with one commit of `files` on `main`, and return `root`."""
    root.mkdir(parents=True)
    run_git(root, "init", "-q", "--template=", "-b", "main", *init_options)
    commit_files(root, files, "start")
    return root


def read_files(root, *, with_git=False):
    """Map each relative path below `root` to its bytes, or to its target if it is a symlink."""
    return {
        str(path.relative_to(root)): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in root.rglob("*")
        if (path.is_symlink() or path.is_file())
        and (with_git or ".git" not in path.relative_to(root).parts)
    }


def read_checkout_state(root):
    """Return a comparable copy of the files, index, refs and status of the checkout `root`."""
    queries = (["ls-files", "--stage"], ["for-each-ref"], ["status", "--porcelain"])
    return read_files(root), [run_git(root, *query) for query in queries]
