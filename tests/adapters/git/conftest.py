from itertools import count

import pytest

from relook.adapters.git.target import pin_change
from relook.adapters.git.workspace import Workspace
from tests.adapters.git.checkouts import NUMBERED_LINES, commit_files, create_repository, run_git


@pytest.fixture(autouse=True)
def user_config(tmp_path, monkeypatch):
    """Replace the developer's global git config with a test user's, and return its path."""
    path = tmp_path / "gitconfig"
    path.write_text("[user]\nname = Ada\nemail = ada@example.com\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(path))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg"))
    for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
        monkeypatch.delenv(f"GIT_{name}", raising=False)
    return path


@pytest.fixture
def root(tmp_path):
    """Return a checkout of the branch `feature`, which is one commit ahead of `main`."""
    root = create_repository(
        tmp_path / "project", {"a.py": NUMBERED_LINES, "b.py": "b\n", ".gitignore": "*.log\n"}
    )
    run_git(root, "checkout", "-qb", "feature")
    commit_files(root, {"a.py": NUMBERED_LINES.replace("line 2\n", "bug\n")})
    return root


@pytest.fixture
def pin_target(tmp_path):
    """Return a function that pins a target, and returns a standalone workspace and the target."""
    run_numbers = count()

    def pin_target(cwd, ref=None, base=None, *, dirty=False, pin_function=None):
        directory = tmp_path / f"run {next(run_numbers)}"
        staging_directory = directory / "staging"
        if pin_function:
            target = pin_function(staging_directory, cwd)
        else:
            target = pin_change(staging_directory, cwd, ref, base, dirty)
        return Workspace(staging_directory).create_standalone_copy(directory / "workspace"), target

    return pin_target
