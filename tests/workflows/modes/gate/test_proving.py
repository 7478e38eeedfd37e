import hashlib
import json

import pytest

from tests.workflows.modes.gate.common import (
    BROKEN,
    GATE,
    SOUND,
    WITH_FIXER,
    read_reservation_document,
    write_reservation_document,
    write_review_script,
)

pytestmark = pytest.mark.slow

REPRODUCER = {
    "files": [{"path": "check.py", "content": "import add\nassert add.add(2, 1) == 3, 'bad sum'"}],
    "command": "python -S check.py",
    "expected_failure": "bad sum",
}


@pytest.mark.parametrize(
    ("expected_failure", "repair", "outcome", "proof"),
    [
        ("bad sum", SOUND, "closed", "proven"),
        ("bad sum", SOUND.replace("+", "*"), "returned-to-owner", None),
        ("another failure", SOUND.replace("+", "*"), "closed", "checked"),
    ],
)
def test_gate_closes_only_when_valid_reproducers_pass(
    project, expected_failure, repair, outcome, proof
):
    project.create_change({"add.py": BROKEN})
    reproducer = REPRODUCER | {"expected_failure": expected_failure}
    write_review_script(project, f"make_finding('add.py', 2, reproducer={reproducer!r})")
    project.run_relook(*GATE, expect=3)
    project.commit_files({"add.py": repair})
    project.run_relook(*GATE, expect=0 if proof else 1)
    report = project.get_report()
    assert (report["outcome"], report["findings"][0].get("proof")) == (outcome, proof)
    assert len(project.list_calls()) == 1


def test_gate_accepts_repair_that_restores_base_and_digest_covers_reproducer(project):
    test = "def test_add():\n    assert add(2, 1) == 3\n"
    project.create_change(
        {"add.py": BROKEN, "test_add.py": test.replace("3", "1"), "notes.md": "Notes.\n"},
        {"add.py": SOUND, "test_add.py": test},
    )
    project.write_script(f"""
        def review(task):
            fields = dict(reproducer={REPRODUCER!r}, write_set=["test_add.py"])
            return dict(examined=task["files"], findings=[make_finding("add.py", 2, **fields)])

        def fix(task):
            write_text("test_add.py", {test!r})
            return repair_bugs(task)
    """)
    project.run_relook(*WITH_FIXER, expect=0)
    report = project.get_report()
    assert report["closure"]["reverted_paths"] == ["add.py", "test_add.py"]
    assert report["findings"][0]["proof"] == "proven"
    (patch,) = project.directory.glob("home/runs/*/regression-F1.patch")
    project.run_git("apply", "--check", patch)

    receipt = report["receipt"]
    assert (receipt["digest_version"], receipt["findings"][0]["reproducer"]) == (2, REPRODUCER)
    digest = receipt.pop("digest")
    canonical_json = json.dumps(receipt, sort_keys=True, separators=(",", ":"))
    assert hashlib.sha256(canonical_json.encode()).hexdigest() == digest

    edited_text = json.dumps(read_reservation_document(project)).replace("bad sum", "other")
    write_reservation_document(project, json.loads(edited_text))
    assert project.run_relook(*WITH_FIXER, "--new").exit_code not in (0, 1)
