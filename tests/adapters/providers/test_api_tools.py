"""Tests of the tools that an API worker offers to its model."""

import json
import os

import pytest

from relook.adapters.providers.api_worker import read_only
from relook.adapters.providers.api_worker.editing import EditingTools
from relook.adapters.providers.api_worker.read_only import ReadOnlyTools
from relook.adapters.providers.api_worker.shell import Shell
from relook.adapters.providers.api_worker.tree import ToolError, WorkingTree


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "tree"
    (root / "node_modules").mkdir(parents=True)
    (root / "node_modules/sum.js").write_text("add(1, 2)\n")
    (root / "add.py").write_bytes(b"def add(a, b):\r\n    return a - b  # \xe9\r\n")
    (root / "main.py").write_text("# Calls add.\nprint(add(1, 2))\n")
    (root / ".git").write_text("gitdir: elsewhere\n")
    (root / ".env").write_text("TOKEN=add\n")
    (tmp_path / "outside.py").write_text("add = 1\n")
    (root / "link.py").symlink_to(tmp_path / "outside.py")
    (root / "parent").symlink_to(tmp_path)
    os.mkfifo(root / "pipe")
    return WorkingTree(root)


def read_events(capsys):
    return list(map(json.loads, capsys.readouterr().out.splitlines()))


@pytest.mark.parametrize(
    "path", ["../outside.py", "link.py", "parent/outside.py", ".git", ".GIT/x"]
)
def test_tools_reject_path_outside_tree(tree, tmp_path, path):
    reader, editor = ReadOnlyTools(tree), EditingTools(tree)
    for call in (reader.read_file, reader.list_files, lambda path: editor.write_file(path, "")):
        with pytest.raises(ToolError):
            call(path)
    assert (tmp_path / "outside.py").read_text() == "add = 1\n"


@pytest.mark.parametrize("path", [".env", "pipe", "."])
def test_read_file_rejects_credentials_and_special_files(tree, path):
    with pytest.raises(ToolError):
        ReadOnlyTools(tree).read_file(path)


def test_read_file_reports_only_returned_lines(tree, capsys, monkeypatch):
    monkeypatch.setattr(read_only, "MAX_READ_LENGTH", 10)
    assert ReadOnlyTools(tree).read_file("./add.py") == "1\tdef add(a, b):\n[The file has 2 lines.]"
    assert read_events(capsys) == [
        {"type": "read", "path": "add.py", "first_line": 1, "last_line": 1}
    ]


def test_searches_cover_only_projects_files(tree, capsys):
    reader = ReadOnlyTools(tree)
    assert reader.search_files(r"\badd\b").splitlines() == [
        "add.py:1: def add(a, b):",
        "main.py:1: # Calls add.",
        "main.py:2: print(add(1, 2))",
    ]
    assert reader.find_references("add").splitlines() == [
        "add.py:1 (definition, to line 2): def add(a, b):",
        "main.py:2 (use): print(add(1, 2))",
    ]
    assert reader.list_files("node_modules", "*.js") == "node_modules/sum.js"
    assert [event["pattern"] for event in read_events(capsys)] == [r"\badd\b", "add"]


def test_edits_keep_encoding_line_endings_and_link_targets(tree, tmp_path):
    editor = EditingTools(tree)
    editor.replace_text("add.py", "b):\n    return a - b", "b):\n    return a+b")
    with pytest.raises(ToolError):
        editor.replace_text("main.py", "add", "sum")  # It occurs twice.
    editor.write_file("new/package/module.py", "pass\n")
    editor.delete_file("link.py")

    assert (tree.root / "add.py").read_bytes() == b"def add(a, b):\r\n    return a+b  # \xe9\r\n"
    assert (tree.root / "new/package/module.py").read_text() == "pass\n"
    assert not (tree.root / "link.py").is_symlink()
    assert (tmp_path / "outside.py").exists()


def test_write_file_rejects_hard_link(tree, tmp_path):
    (tree.root / "node_modules/shared.py").hardlink_to(tmp_path / "outside.py")
    with pytest.raises(ToolError):
        EditingTools(tree).write_file("node_modules/shared.py", "")
    assert (tmp_path / "outside.py").read_text() == "add = 1\n"


def test_read_file_reports_only_resolved_path_when_it_has_parent_segment(tree, capsys):
    (tree.root / "package/nested").mkdir(parents=True)
    (tree.root / "package/add.py").write_text("pass\n")
    (tree.root / "alias").symlink_to("package/nested")
    ReadOnlyTools(tree).read_file("alias/../add.py")
    assert [event["path"] for event in read_events(capsys)] == ["package/add.py"]


def test_run_command_reports_exit_and_redacts_passed_values(tree, capsys, monkeypatch):
    monkeypatch.setenv("RELOOK_SHELL_DATABASE", "private-value")
    shell = Shell(["/bin/sh", "-c", 'eval "$RELOOK_COMMAND"'], tree.root, ["DATABASE"], "dummy-key")

    result = shell.run_command("sleep 60 & echo start $DATABASE dummy-key; exit 3")
    shell.run_command("sleep 60", timeout_seconds=0.05)

    assert result.startswith("start ")
    assert "private-value" not in result
    assert "dummy-key" not in result
    assert [event["exit_code"] for event in read_events(capsys)] == [3, None]
