from relook.adapters.executors.messages import Edits
from relook.adapters.git.temporary_files import TEMPORARY_FILE, select_temporary_files
from relook.workflows.editing.editor import EditResult
from tests.adapters.git.checkouts import write_files


def test_select_temporary_files_keeps_source_files_and_fixtures():
    tracked_paths = {b"src/a.py", b"cases/one.orig"}
    temporary_paths = set(
        b"nohup.out src/a.py.bak src/a.py~ src/a.py.orig src/a.py.rej src/.a.py.swp src/#a.py#"
        b" src/.#a.py src/a.py-e src/a.py.old src/a_backup.py src/b.tmp debug.log".split()
    )
    other_paths = b"src/backup.py src/b.old src/a_new.py cases/two.orig fixtures/a.log".split()
    new_paths = [*temporary_paths, *other_paths]
    assert select_temporary_files(new_paths, tracked_paths) == temporary_paths


def test_temporary_files_are_omitted_and_listed_but_are_not_lost_edits(root, pin_target):
    workspace, target = pin_target(root)
    directory = workspace.reset_working_tree("work", target.head)
    write_files(directory, {"tmp.py": "1\n", "_try.py": "import tmp\n", "a.py.bak": "a\n"})
    capture = workspace.capture_tree("work", target.head)
    assert [change.path for change in workspace.list_changes(target.head, capture.tree)] == [
        "tmp.py"
    ]
    assert capture.excluded_paths == {"a.py.bak": TEMPORARY_FILE, "_try.py": TEMPORARY_FILE}

    edits = Edits(tree=capture.tree, excluded_paths=capture.excluded_paths)
    stored_result = EditResult(summary="Fixed.", edits=edits).model_dump_json()
    result = EditResult.model_validate_json(stored_result)
    assert result.edits.excluded_paths == {}
    assert "a.py.bak" in result.description
