import os
import shutil
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from relook.adapters.git import case_folding
from tests.adapters.git.checkouts import (
    commit_files,
    create_repository,
    read_checkout_state,
    read_files,
    run_git,
    write_files,
    write_shell_script,
)
from tests.support.project import wait_until


def capture_changes(workspace, head, **options):
    """Capture the working tree, and return the status of each change and the excluded paths."""
    capture = workspace.capture_tree("work", head, **options)
    changes = workspace.list_changes(head, capture.tree)
    return {change.path: change.status for change in changes}, capture.excluded_paths


@pytest.fixture
def converted_root(root):
    """Return a checkout with every built-in conversion, and files committed without them."""
    commit_files(root, {"mixed.txt": b"a\r\nb\n", "crlf.txt": b"a\r\n", "lf.txt": b"a\r\n"})
    attributes = (
        "*.bat text eol=crlf\nmixed.txt text eol=crlf\ncrlf.txt text eol=crlf\nlf.txt text\n"
        "id.txt ident export-ignore\nwide.txt working-tree-encoding=UTF-16LE\n"
    )
    files = {"run.bat": b"a\r\n", "id.txt": b"$Id$\n", "wide.txt": "é\n".encode("utf-16-le")}
    files |= {".gitattributes": attributes}
    write_files(root, files)
    run_git(root, "add", *files)
    run_git(root, "commit", "-qm", "attributes")
    return root


def test_reset_matches_clean_checkout_when_tree_has_git(converted_root, pin_target, tmp_path):
    workspace, target = pin_target(converted_root, "HEAD")
    run_git(tmp_path, "clone", "-q", converted_root, "clone")
    tree = workspace.reset_working_tree("work", target.head, with_git=True)
    assert read_files(tree) == read_files(tmp_path / "clone")
    assert run_git(tree, "status", "--porcelain", "run.bat", "wide.txt", "id.txt") == ""
    for path in tree.glob("*.*"):
        os.utime(path, (1, 1))  # So that git compares their content.
    assert capture_changes(workspace, target.head) == ({}, {})

    write_files(tree, {".gitattributes": "", "run.bat": "edited"})
    workspace.reset_working_tree("work", target.head, with_git=True)
    assert read_files(tree) == read_files(tmp_path / "clone")


def test_reset_writes_committed_bytes_when_tree_has_no_git(converted_root, pin_target):
    workspace, target = pin_target(converted_root, "HEAD")
    workspace.reset_working_tree("work", target.head, with_git=True)
    files = read_files(workspace.reset_working_tree("work", target.head))
    assert (files["run.bat"], files["wide.txt"]) == (b"a\n", "é\n".encode())


def test_capture_reverses_attribute_conversion(converted_root, pin_target):
    workspace, target = pin_target(converted_root, "HEAD")
    tree = workspace.reset_working_tree("work", target.head, with_git=True)
    write_files(tree, {"run.bat": b"b\r\n", "wide.txt": "ü\n".encode("utf-16-le")})
    tree_id = workspace.capture_tree("work", target.head).tree
    assert workspace.read_file(tree_id, "run.bat") == b"b\n"
    assert workspace.read_file(tree_id, "wide.txt") == "ü\n".encode()


@pytest.mark.parametrize(
    "shell_command",
    [
        "rm -rf ../work",
        'rm -rf ../work; ln -s "$USER_ROOT" ../work',
        'rm -r dir; ln -s "$USER_ROOT/dir" dir; ln -sf "$USER_ROOT/b.py" a.py',
        'ln -f "$USER_ROOT/b.py" b.py',
        "chmod 000 a.py; chmod +x b.py; chmod 000 dir .git .",
        ": > a.py; echo c > b.py; touch x.log; git init -q nested; mkfifo pipe",
        "rm a.py; mkdir -p a.py/x; rm -r dir; touch dir",
        "git checkout -qb worker; git rm -q a.py; git commit -qm x; git config core.bare true",
        'rm -rf .git; ln -s "$USER_ROOT/.git" .git',
        'ln -sf "$USER_ROOT/.git/index" .git/index; touch .git/index.lock',
    ],
)
def test_reset_reverts_any_worker_modification(root, pin_target, shell_command):
    commit_files(root, {"dir/c.py": "c\n"})
    workspace, target = pin_target(root)
    tree = workspace.reset_working_tree("work", target.head, with_git=True)
    original_files = read_files(root, with_git=True)
    subprocess.run(
        shell_command, shell=True, cwd=tree, env={**os.environ, "USER_ROOT": root}, check=True
    )
    workspace.capture_tree("work", target.head)
    workspace.reset_working_tree("work", target.head, with_git=True)
    assert read_files(tree) == read_files(root)
    assert {(file.stat().st_mode & 0o700, file.stat().st_nlink) for file in tree.glob("*.py")} == {
        (0o600, 1)
    }
    assert run_git(tree, "status", "-b", "--porcelain", "--ignored") == "## HEAD (no branch)"
    assert run_git(tree, "for-each-ref") == run_git(root, "for-each-ref")
    assert read_files(root, with_git=True) == original_files


def test_reset_writes_only_files_that_differ(root, pin_target):
    workspace, target = pin_target(root)
    tree = workspace.reset_working_tree("work", target.head, with_git=True)
    write_files(tree, {"web/node_modules/x.js": "preserved", "web/untracked": ""})
    unchanged_files = [tree / "b.py", tree / ".git/config", tree / "web/node_modules/x.js"]
    original_ctimes = [file.stat().st_ctime_ns for file in unchanged_files]
    for head in (target.head, target.base):
        workspace.reset_working_tree("work", head, with_git=True, keep=["web/node_modules"])
        assert [file.stat().st_ctime_ns for file in unchanged_files] == original_ctimes
        assert run_git(tree, "rev-parse", "HEAD") == head
    assert "bug" not in (tree / "a.py").read_text()
    assert not (tree / "web/untracked").exists()
    assert capture_changes(workspace, target.base) == ({}, {})
    assert not (workspace.reset_working_tree("work", target.head) / ".git").exists()


def test_reset_omits_hidden_paths_and_escaping_symlinks_without_deleting_them(root, pin_target):
    write_files(root, {".claude/settings.json": "{}", "dir/c.py": ""})
    links = {
        "out": root,
        "dir/up": "../..",
        "here": ".",
        "indirect": "here/..",
        "dir/ok": "../b.py",
    }
    for name, destination in links.items():
        (root / name).symlink_to(destination)
    commit_files(root, {})
    workspace, target = pin_target(root)
    tree = workspace.reset_working_tree("work", target.head, with_git=True, hidden=[".claude"])
    assert {name for name in links if (tree / name).is_symlink()} == {"here", "dir/ok"}
    assert not (tree / ".claude").exists()
    assert run_git(tree, "status", "--porcelain") == ""
    assert workspace.list_modified_paths("work", target.head) == []
    write_files(tree, {".claude/settings.json": "hooks"})
    assert capture_changes(workspace, target.head) == (
        {},
        {".claude/settings.json": "hidden from workers"},
    )
    workspace.reset_working_tree("work", target.head)
    assert (tree / ".claude/settings.json").read_text() == "{}"


def test_list_modified_paths_reports_tracked_files_whose_content_differs(root, pin_target):
    workspace, target = pin_target(root)
    tree = workspace.reset_working_tree("work", target.head)
    write_files(tree, {"a.py": None, "b.py": "c\n", "new.py": "", ".gitignore": "*.log\n"})
    assert workspace.list_modified_paths("work", target.head) == ["a.py", "b.py"]


def test_capture_includes_edits_and_excludes_ignored_files(root, tmp_path, pin_target):
    write_files(root, {".git/info/exclude": "*.local"})
    write_files(tmp_path, {"xdg/git/ignore": "*.swp"})
    workspace, target = pin_target(root)
    original_state = read_checkout_state(root)
    tree = workspace.reset_working_tree("work", target.head, with_git=True)
    write_files(tree, {"a.py": "committed by the worker\n"})
    run_git(tree, "commit", "-qam", "worker")
    write_files(tree, {"b.py": None})
    write_files(tree, {"b.py/new.py": "new", "x.log": "", "x.local": "", "x.swp": "", "out/x": ""})
    write_files(tree, {"__pycache__/a.pyc": "", ".env": "KEY=1"})
    create_repository(tree / "nested", {"x": ""})
    result = capture_changes(workspace, target.head, exclude=["/out"])
    assert result == capture_changes(workspace, target.head, exclude=["/out"])
    assert result == (
        {"a.py": "modified", "b.py": "deleted", "b.py/new.py": "added"},
        {".env": "looks like a secret", "nested": "nested repository"},
    )
    assert read_checkout_state(root) == original_state
    shutil.rmtree(tree)
    assert capture_changes(workspace, target.head) == (
        {},
        {".": "the worker deleted its working tree"},
    )


def test_capture_archives_and_reports_edit_inside_submodule(root, pin_target):
    create_repository(root / "sub", {"lib.py": "unpushed\n"})
    commit_files(root, {})
    workspace, target = pin_target(root)
    tree = workspace.reset_working_tree("work", target.head)
    assert capture_changes(workspace, target.head) == ({}, {})
    write_files(tree, {"sub/lib.py": "fixed\n"})
    changes, excluded_paths = capture_changes(workspace, target.head)
    assert (changes, excluded_paths) == capture_changes(workspace, target.head)
    assert changes == {}
    with tarfile.open(excluded_paths["sub"].partition("saved in ")[2]) as archive:
        assert archive.extractfile("sub/lib.py").read() == b"fixed\n"
    assert list((workspace.reset_working_tree("work", target.head) / "sub").iterdir()) == []


def test_workspace_is_thread_safe(root, pin_target):
    workspace, target = pin_target(root)

    def edit_and_capture(index):
        workspace.reset_working_tree("shared", target.head, with_git=True)
        write_files(workspace.reset_working_tree(f"own-{index}", target.head), {"b.py": str(index)})
        return workspace.read_file(workspace.capture_tree(f"own-{index}", target.head).tree, "b.py")

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(edit_and_capture, range(6))) == [b"%d" % index for index in range(6)]


def test_remove_stale_locks_waits_for_orphaned_git_process(root, tmp_path, pin_target):
    workspace, target = pin_target(root)
    workspace.reset_working_tree("work", target.head)
    lock_file, release_fifo = workspace.directory / "indexes/work/index.lock", tmp_path / "release"
    os.mkfifo(release_fifo)
    write_shell_script(
        tmp_path / "bin/git", f"kill -9 $PPID; read x < {release_fifo}; touch '{lock_file}'"
    )
    driver_source = (
        "import sys, pathlib; from relook.adapters.git.workspace import Workspace\n"
        "Workspace(pathlib.Path(sys.argv[1])).get_tree_id('HEAD')"
    )
    variables = {**os.environ, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    assert (
        subprocess.call([sys.executable, "-c", driver_source, workspace.directory], env=variables)
        == -9
    )
    with ThreadPoolExecutor(1) as pool:
        removal = pool.submit(workspace.remove_stale_locks)
        try:
            with pytest.raises(TimeoutError):
                removal.result(0.1)
        finally:
            release_fifo.write_text("\n")
    assert not lock_file.exists()
    workspace.reset_working_tree("work", target.base)


def test_workspace_handles_non_ascii_names_in_ascii_locale(root, tmp_path):
    commit_files(root, {"é.py": b"caf\xe9\n"})
    source = (
        "import sys, pathlib\n"
        "from relook.adapters.git.target import pin_change, Workspace\n"
        "staging = pathlib.Path(sys.argv[1])\n"
        "target = pin_change(staging, pathlib.Path(), None, None, True)\n"
        "workspace = Workspace(staging)\n"
        "directory = workspace.reset_working_tree('work', target.head)\n"
        "directory.joinpath('\\udcc3\\udca9.py').write_text('word')\n"
        "tree = workspace.capture_tree('work', target.head).tree\n"
        "patches = workspace.get_patches(target.head, tree)\n"
        "print(ascii([*patches, *workspace.find_files_with_words(tree, ['word'])]))"
    )
    variables = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = subprocess.check_output(
        [sys.executable, "-c", source, tmp_path / "s"], cwd=root, env=variables
    )
    assert output == b"['\\xe9.py', '\\xe9.py']\n"


def populate_result_cache(workspace, head, monkeypatch, **options):
    """Reset and inspect the working tree until that starts no process. Return its directory."""
    calls, original_popen = [], subprocess.Popen

    def is_cached():
        calls.clear()
        workspace.reset_working_tree("work", head, **options)
        return workspace.list_modified_paths("work", head) == [] and not calls

    def record_popen(*arguments, **keywords):
        calls.append(arguments)
        return original_popen(*arguments, **keywords)

    monkeypatch.setattr(subprocess, "Popen", record_popen)
    wait_until(is_cached, timeout_seconds=10)
    return workspace.get_tree_path("work")


@pytest.mark.parametrize("with_git", [False, True])
@pytest.mark.parametrize(
    ("shell_command", "expected_paths"),
    [
        ("echo x > dir/c.py", ["dir/c.py"]),
        ("chmod +x b.py", ["b.py"]),
        ("mv b.py dir", ["b.py"]),
        ("mkdir dir/new", []),
        ("ln b.py ../second-name", []),
        ("mv ../work ../moved; ln -s moved ../work", [".gitignore", "a.py", "b.py", "dir/c.py"]),
    ],
)
def test_reset_cache_is_invalidated_by_any_write(
    root, pin_target, monkeypatch, shell_command, expected_paths, with_git
):
    commit_files(root, {"dir/c.py": "c\n"})
    workspace, target = pin_target(root)
    tree = populate_result_cache(workspace, target.head, monkeypatch, with_git=with_git)
    subprocess.run(shell_command, shell=True, cwd=tree, check=True)
    assert workspace.list_modified_paths("work", target.head) == expected_paths
    workspace.reset_working_tree("work", target.head, with_git=with_git)
    assert read_files(tree) == read_files(root)
    assert os.listdir(tree / "dir") == ["c.py"]
    assert (tree.is_symlink(), (tree / "b.py").stat().st_nlink) == (False, 1)


def test_reset_cache_is_invalidated_by_other_arguments(root, pin_target, monkeypatch):
    workspace, target = pin_target(root)
    tree = populate_result_cache(workspace, target.head, monkeypatch)
    assert workspace.list_modified_paths("work", target.base) == ["a.py"]
    assert "bug" not in (workspace.reset_working_tree("work", target.base) / "a.py").read_text()
    populate_result_cache(workspace, target.head, monkeypatch)
    workspace.reset_working_tree("work", target.head, hidden=["b.py"])
    assert not (tree / "b.py").exists()


@pytest.mark.skipif(sys.platform == "darwin", reason="the checkout must tell the names apart")
@pytest.mark.parametrize("is_case_insensitive", [False, True])
def test_reset_hides_ambiguous_paths_when_file_system_ignores_case(
    root, pin_target, monkeypatch, is_case_insensitive
):
    ambiguous_paths = {"Foo", "foo", "\u00e9", "e\u0301", ".OpenCode/a.js", "BIN", "bin/a"}
    distinct_paths = {"Src/a", "src/b"}
    commit_files(root, dict.fromkeys(ambiguous_paths | distinct_paths, "x\n"))
    workspace, target = pin_target(root)
    if is_case_insensitive:
        monkeypatch.setattr(case_folding, "is_case_insensitive", lambda _: True)

    files = read_files(workspace.reset_working_tree("work", target.head, hidden=[".opencode"]))

    assert files.keys() >= distinct_paths
    assert files.keys() & ambiguous_paths == (set() if is_case_insensitive else ambiguous_paths)
    assert capture_changes(workspace, target.head) == ({}, {})
