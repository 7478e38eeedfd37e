"""The commands, files and queries that the gate's tests share."""

import json

from relook.workflows.modes.gate.reservation import get_reservation_ref

UNIT = ("gate", "--unit", "sums", "--author", "ann", "--reviewer", "alpha")
GATE = (*UNIT, "--check", "test -f add.py")
WITH_FIXER = (*GATE, "--fixer", "beta")
RESERVATION_REF = get_reservation_ref("sums")

BROKEN = "def add(a, b):\n    return a - b\n"
SOUND = "def add(a, b):\n    return a + b\n"


def list_called_roles(project):
    return [call["role"] for call in project.list_calls()]


def read_reservation_document(project):
    return json.loads(project.run_git("cat-file", "blob", RESERVATION_REF))


def write_reservation_document(project, document):
    path = write_json(project, "reservation.json", document)
    project.run_git("update-ref", RESERVATION_REF, project.run_git("hash-object", "-w", path))


def is_review_unspent(project):
    return not project.run_git("for-each-ref", "refs/relook/gate") and not project.list_calls()


def get_error_code(project, *arguments):
    """Run a command that must be rejected, and return the code of its error."""
    return project.run_relook(*arguments, expect=2).error_code


def write_json(project, name, content):
    path = project.directory / name
    path.write_text(json.dumps(content))
    return path


def write_test_receipt(project, **overrides):
    receipt = {
        "issuer": "ci",
        "candidate_revision": project.run_git("rev-parse", "HEAD"),
        "verdict": "PASS",
        "commands": [{"id": "unit", "command": "pytest", "result": "PASS", "evidence": "9 passed"}],
    }
    return write_json(project, "tests.json", receipt | overrides)


def write_review_script(project, *finding_expressions):
    """Make the reviewer report the findings that these Python expressions evaluate to."""
    findings = ", ".join(finding_expressions)
    project.write_script(
        f"def review(task): return dict(examined=task['files'], findings=[{findings}])"
    )
