import json
import sys

from tests.workflows.modes.gate.common import GATE, SOUND, is_review_unspent, write_json

ASSIST_SCRIPT = """
import json, sys
log_path, _, action, *arguments = sys.argv[1:]
print(json.dumps([action, *arguments]), file=open(log_path, "a"))
print("loading rules", file=sys.stderr, flush=True)
preview = {
    "schema_version": "1",
    "mode": "range",
    "reviewable_files": [{"path": "add.py", "status": "added", "insertions": 2, "deletions": 0}],
    "excluded_files": [{"path": "a.md", "exclude_reason": "markdown"}, {"path": "b.md"}],
}
group = {"group_id": 1, "pattern": "*.py", "files": ["add.py"], "rule": "Check the operators."}
print(json.dumps(preview if action == "preview" else {"groups": [group]}))
"""


def run_gate(project, *, expect, **assist_settings):
    packet_path = write_json(project, "packet.json", {"coverage_assist": assist_settings})
    return project.run_relook(*GATE, "--json", "--packet", packet_path, expect=expect).json


def test_assist_advises_reviewer_and_excludes_no_file(project):
    project.create_change({"add.py": SOUND, "a.md": "A\n", "b.md": "B\n"})
    log_path = project.directory / "assist.log"
    command = [sys.executable, "-ISc", ASSIST_SCRIPT, str(log_path)]

    status = run_gate(project, command=command, rule="rules.json", exclude=["b.*"], expect=0)

    assert status["coverage_assist"]["status"] == "READY"
    assert status["coverage_assist"]["excluded"] == {"a.md": "markdown", "b.md": "unstated"}
    base, head = project.run_git("rev-parse", "main", "HEAD").split()
    options = ["--format", "json", "--rule", "rules.json"]
    assert list(map(json.loads, log_path.read_text().splitlines())) == [
        ["preview", *options, "--from", base, "--to", head, "--exclude", "b.*"],
        ["rule", *options, "add.py"],
    ]
    (call,) = project.list_calls()
    assert "Check the operators." in call["prompt"]
    assert call["task"]["files"] == ["a.md", "add.py", "b.md"]


def test_assist_is_retried_when_killed(project):
    project.create_change({"add.py": SOUND})
    kill_once = f'if mkdir {project.agent_directory}/first; then kill -KILL $$; fi; exec "$@"'
    assist = [sys.executable, "-ISc", ASSIST_SCRIPT, str(project.directory / "assist.log")]
    command = ["sh", "-c", kill_once, "sh", *assist]
    status = run_gate(project, command=command, required=True, expect=0)
    assert status["coverage_assist"]["status"] == "READY"


def test_unavailable_assist_stops_gate_only_when_required(project):
    project.create_change({"add.py": SOUND})
    status = run_gate(project, command="echo {}", required=True, expect=1)
    assert status["outcome"] == "capability-gap"
    assert is_review_unspent(project)

    status = run_gate(project, command="./absent", expect=0)
    assert status["receipt"]["coverage_assist"]["gap"] == "typed_capability_gap"
