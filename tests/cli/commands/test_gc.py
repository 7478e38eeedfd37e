import uuid
from pathlib import Path

import pytest

from relook.adapters.executors.conversations import ConversationRecord
from relook.adapters.providers.transcripts import ClaudeStore
from tests.workflows.modes.fix.common import ADD, FIX

pytestmark = pytest.mark.slow


def test_gc_keeps_reports_unfinished_runs_and_unapplied_changes(project):
    project.create_change({"add.py": ADD})
    unfinished = project.run_relook(*FIX, "--budget", "calls=1", "--json", expect=3).json
    finished = project.run_relook(*FIX, "--new", "--json", expect=0).json
    workspace = Path(finished["rundir"], "work")
    project.run_relook("gc", "--dry-run", expect=0)
    assert (workspace / "trees").exists()
    assert "of 1 run." in project.run_relook("gc", expect=0).stdout
    assert not (workspace / "trees").exists()
    assert Path(unfinished["rundir"], "work/trees").exists()

    project.run_git("branch", "-q", "-D", finished["branch"])
    project.run_git("gc", "-q", "--prune=now")
    project.run_relook("apply", expect=0)
    report = project.run_relook("report").stdout
    assert "a + b" in (project.root / "add.py").read_text()
    project.run_relook("gc", expect=0)
    assert not workspace.exists()
    assert project.run_relook("report").stdout == report
    assert project.run_relook("diff", expect=2).error_code == "workspace-removed"


def test_gc_removes_only_transcripts_of_finished_runs(project):
    project.create_change({"add.py": ADD})
    store = ClaudeStore(directory=project.directory / ".claude")
    (store.directory / "projects/tree").mkdir(parents=True)
    ids_by_owner = {owner: str(uuid.uuid4()) for owner in ("user", "unfinished", "finished")}
    for conversation_id in ids_by_owner.values():
        (store.directory / f"projects/tree/{conversation_id}.jsonl").touch()
    for owner, option in (("unfinished", "--budget=calls=1"), ("finished", "--new")):
        run_path = Path(project.run_relook(*FIX, option, "--json").json["rundir"])
        record = ConversationRecord(id=ids_by_owner[owner], store=store, input_digest="")
        attempt_path = min(run_path.glob("attempts/*"))
        (attempt_path / "conversation.json").write_text(record.model_dump_json())

    def list_owners():
        return [owner for owner in ids_by_owner if store.list_paths(ids_by_owner[owner])]

    project.run_relook("gc", "--dry-run", expect=0)
    assert list_owners() == ["user", "unfinished", "finished"]
    project.run_relook("gc", expect=0)
    assert list_owners() == ["user", "unfinished"]
