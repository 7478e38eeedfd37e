"""A tree in which checks run has what a clean checkout has."""

import hashlib
import shutil
import subprocess

import pytest

from relook.adapters.environments.command import build_check_command
from relook.adapters.environments.tree_storage import (
    get_storage_path,
    prepare_storage,
    remove_storage,
)
from relook.adapters.executors.messages import CHECKOUT_TREE
from relook.adapters.executors.project_trees import ProjectTrees
from relook.adapters.git.target import pin_change
from relook.adapters.git.workspace import Workspace
from relook.adapters.sandbox.backends import select_backend
from relook.adapters.sandbox.settings import SandboxSettings
from relook.engine.errors import InfrastructureError
from tests.adapters.git.checkouts import (
    commit_files,
    create_repository,
    read_files,
    run_git,
    write_files,
)

LFS_ATTRIBUTES = "*.bin filter=lfs diff=lfs merge=lfs -text\n"
LFS_CONTENT = b"\0content\n" * 20_000  # It spans several packets of git's filter protocol.
LFS_ID = hashlib.sha256(LFS_CONTENT).hexdigest()
LFS_POINTER = (
    f"version https://git-lfs.github.com/spec/v1\noid sha256:{LFS_ID}\nsize {len(LFS_CONTENT)}\n"
)
LFS_OBJECT_PATH = f".git/lfs/objects/{LFS_ID[:2]}/{LFS_ID[2:4]}/{LFS_ID}"


class Run:
    """The trees of a run that reviews the branch `feature` of the checkout `source_root`."""

    def __init__(self, source_root, backend=None, name="run"):
        self.path = source_root.parent / "state" / name
        staging_path = self.path.with_name("staging")
        target = pin_change(staging_path, source_root, "feature", "main", False)
        self.head = target.head
        self.workspace = Workspace(staging_path).create_standalone_copy(self.path / "work")
        settings = SandboxSettings(backend=backend)
        self.trees = ProjectTrees(self.path, self.workspace, target, settings, has_setup=False)

    def reset_tree(self):
        return self.trees.reset_runnable_tree(CHECKOUT_TREE, self.head, for_checks=True)

    def run_check(self, command_line):
        command = build_check_command(command_line, self.trees.get_environment(CHECKOUT_TREE), 60)
        scope = self.trees.build_scope(CHECKOUT_TREE, command_line, allows_network=False)
        command = self.trees.confinement.confine_command(command, scope)
        return subprocess.run(
            command.argv,
            cwd=command.cwd,
            env=command.env,
            capture_output=True,
            text=True,
            check=False,
        ).stdout

    def capture_changes(self):
        edits = self.trees.capture_edits(self.head, ())
        changes = self.workspace.list_changes(self.head, edits.tree)
        return [change.path for change in changes], list(edits.excluded_paths)


def add_submodule(parent, source, path):
    file_protocol = ("-c", "protocol.file.allow=always")
    run_git(parent, *file_protocol, "submodule", "add", str(source), path)
    run_git(parent, *file_protocol, "submodule", "update", "--init", "--recursive")
    commit_files(parent, {})


def test_check_sees_base_branch_and_remote_head(root):
    run_git(root, "update-ref", "refs/remotes/origin/main", "main")
    run_git(root, "symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/main")
    run = Run(root)
    run.reset_tree()
    output = run.run_check(
        "git diff --name-only main...; git diff --name-only origin/main;"
        " git symbolic-ref --short refs/remotes/origin/HEAD"
    )
    assert output.split() == ["a.py", "a.py", "origin/main"]


def test_check_gets_no_derived_module_even_after_editor_had_it(root):
    commit_files(root, {".gitignore": "api_pb2.py\n_version.py\n"})
    write_files(root, {"api_pb2.py": "stale", "_version.py": ""})
    run = Run(root)
    assert (run.trees.reset_runnable_tree(CHECKOUT_TREE, run.head) / "api_pb2.py").exists()
    assert {"api_pb2.py", "_version.py"}.intersection(read_files(run.reset_tree())) == {
        "_version.py"
    }


@pytest.mark.slow
def test_check_sees_nested_submodules_and_capture_reports_only_edited_ones(root, tmp_path):
    library = create_repository(tmp_path / "library", {"lib.py": "library\n"})
    add_submodule(library, create_repository(tmp_path / "inner", {"x": "inner\n"}), "inner")
    add_submodule(root, library, "third party/library")
    write_files(root, {"third party/library/lib.py": "uncommitted\n"})
    original_files = read_files(root, with_git=True)
    run = Run(root)
    run.reset_tree()
    output = run.run_check(
        "git submodule status --recursive | grep -c '^ '; git status --short;"
        " cd third*/library && cat lib.py inner/x"
    )
    assert output.split() == ["2", "library", "inner"]
    assert run.capture_changes() == run.capture_changes() == ([], [])
    write_files(run.reset_tree(), {"third party/library/inner/x": "edited\n"})
    assert run.capture_changes() == ([], ["third party/library"])
    assert (run.reset_tree() / "third party/library/inner/x").read_text() == "inner\n"
    assert read_files(root, with_git=True) == original_files


@pytest.mark.slow
def test_check_sees_submodule_when_user_is_on_branch_without_it(root, tmp_path):
    add_submodule(root, create_repository(tmp_path / "library", {"x": "library"}), "library")
    run_git(root, "switch", "--recurse-submodules", "main")
    assert not (root / "library/.git").exists()
    assert (Run(root).reset_tree() / "library/x").read_text() == "library"


@pytest.mark.slow
def test_reset_fails_until_submodule_commit_is_fetched(root, tmp_path):
    library = create_repository(tmp_path / "library", {"x": "old"})
    add_submodule(root, library, "library")
    new_commit = commit_files(library, {"x": "new"})
    run_git(root, "update-index", "--cacheinfo", f"160000,{new_commit},library")
    run_git(root, "commit", "-m", "Update the library")
    run = Run(root)
    with pytest.raises(InfrastructureError) as error:
        run.reset_tree()
    assert error.value.code == "submodule-commit-missing"
    run_git(root / "library", "fetch")
    assert (run.reset_tree() / "library/x").read_text() == "new"


def test_check_sees_lfs_content_once_it_is_fetched_and_capture_keeps_pointer(root):
    commit_files(root, {".gitattributes": LFS_ATTRIBUTES, "model.bin": LFS_POINTER})
    run_git(root, "switch", "main")
    run = Run(root)
    with pytest.raises(InfrastructureError) as error:
        run.reset_tree()
    assert error.value.code == "lfs-content-missing"
    run.trees.reset_runnable_tree(CHECKOUT_TREE, run.head)  # An editor gets the pointer.
    write_files(root, {LFS_OBJECT_PATH: LFS_CONTENT})
    tree = run.reset_tree()
    assert (tree / "model.bin").read_bytes() == LFS_CONTENT
    assert run.run_check("touch -t 203001010000 model.bin; git status --short; echo end") == "end\n"
    assert run.capture_changes() == ([], [])
    write_files(tree, {"model.bin": "edited"})
    assert run.capture_changes() == (["model.bin"], [])


def test_check_sees_crlf_when_user_config_converts_line_endings(root):
    run_git(root, "config", "core.autocrlf", "true")
    run = Run(root)
    tree = run.reset_tree()
    assert (tree / "b.py").read_bytes() == b"b\r\n"
    write_files(tree, {"b.py": b"c\r\n"})
    edits = run.trees.capture_edits(run.head, ())
    assert run.workspace.read_file(edits.tree, "b.py") == b"c\n"


@pytest.mark.parametrize(
    "backend", ["bubblewrap", pytest.param("landlock", marks=pytest.mark.slow)]
)
def test_check_reads_linked_dependencies_but_cannot_write_them(root, tmp_path, backend):
    try:
        select_backend(backend)
    except InfrastructureError as error:
        pytest.skip(str(error))
    manifest = 'a = { path = "../crate" }\nb = { path = "../private" }\n'
    commit_files(root, {"Cargo.toml": manifest})
    files = {"crate/Cargo.toml": "crate\n", "npm/index.js": "npm\n", "python/x.py": "python\n"}
    write_files(tmp_path, files | {"npm/.env": "private\n", "private/x": "private\n"})
    site_file = ".venv/lib/python3/site-packages/x.pth"
    write_files(root, {".venv/pyvenv.cfg": "", site_file: f"{tmp_path}/python\n"})
    (root / "node_modules").mkdir()
    (root / "node_modules/npm").symlink_to("../../npm")
    run = Run(root, backend)
    (run.reset_tree() / "node_modules/added").symlink_to(tmp_path / "private")
    output = run.run_check(
        "exec 2>/dev/null; touch node_modules/npm/written ../crate/written;"
        f' cat ../crate/Cargo.toml node_modules/npm/index.js "$(cat {site_file})/x.py"'
        " node_modules/npm/.env node_modules/added/x ../private/x"
    )
    assert output.split() == ["crate", "npm", "python"]
    assert not list(tmp_path.glob("*/written"))
    assert {tmp_path / "crate", tmp_path / "npm"} < set(run.trees.protected_paths)


def test_check_runs_at_path_without_space_when_run_directory_has_one(root, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    run = Run(root, name="Application Support")
    run.reset_tree()
    command_line = "cat $(pwd -P)/b.py && touch $HOME/x && git diff --name-only main..."
    assert run.run_check(command_line).split() == ["b", "a.py"]
    storage_path = get_storage_path(run.path)
    assert storage_path in run.trees.protected_paths

    copy_path = shutil.copytree(run.path, run.path.with_name("a copy"), symlinks=True)
    moved_path = run.path.rename(run.path.with_name("moved"))
    for path in (moved_path, copy_path):
        prepare_storage(path, path / "work/trees", root)
    assert get_storage_path(moved_path) == storage_path != get_storage_path(copy_path)
    remove_storage(moved_path)
    assert not storage_path.exists()


def test_check_follows_symlinks_of_base_and_user_but_not_those_of_change(root, tmp_path):
    write_files(tmp_path, {f"{name}/__init__.py": f"{name}\n" for name in ("a", "b", "private")})
    run_git(root, "switch", "main")
    (root / "tracked").symlink_to("../a")
    commit_files(root, {})
    run_git(root, "switch", "-C", "feature")
    (root / "added").symlink_to(tmp_path / "private")
    commit_files(root, {})
    (root / "untracked").symlink_to("../b")
    run = Run(root)
    run.reset_tree()
    assert run.run_check("cat */__init__.py ../private/* 2>/dev/null").split() == ["a", "b"]
    assert not (run.trees.reset_runnable_tree(CHECKOUT_TREE, run.head) / "tracked").exists()
    assert run.capture_changes() == ([], [])
