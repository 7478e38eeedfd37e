"""Reads and writes the archives of stored runs.

`<revision>/<name>.tar.xz` contains:

    run/             the run directory
    repo/            the user's repository, with its refs
    stage/script.py  the script of the agents
    expected.json    `report`: the JSON report as the release printed it
                     `continuation`: `steps` (see `steps.py`), and the result that the release
                     reached with them (see `read_result`)

`<revision>/agent.py.frozen` is the scripted agent of that release. The archived scripts call its
functions by name, so it must not follow changes to `relook.testing.scripted_provider`.
"""

import json
import sys
import tarfile
from pathlib import Path

from tests.stored.steps import RUN, make_command_step

STORED_DIRECTORY = Path(__file__).parent
FROZEN_AGENT_NAME = "agent.py.frozen"
MEMBER_NAMES = ("run", "repo", "stage/script.py", "expected.json")
EXCLUDED_NAMES = {"hooks", "logs", "driver.lock", "report.html"}
PROVIDER_FAMILIES = {"alpha": "acme", "beta": "bolt"}


def list_archives():
    return sorted(STORED_DIRECTORY.glob("*/*.tar.xz"))


def get_archive_id(archive):
    return f"{archive.parent.name}/{archive.name.removesuffix('.tar.xz')}"


def write_archive(archive, source_directory, expected):
    (source_directory / "expected.json").write_text(json.dumps(expected, indent=1))
    with tarfile.open(archive, "w:xz") as tar:
        for name in MEMBER_NAMES:
            tar.add(source_directory / name, name, filter=_filter_member)


def extract_archive(archive, project):
    """Extract `archive` into `project`, and configure the frozen agent as its providers."""
    with tarfile.open(archive) as tar:
        tar.extractall(project.directory, filter="data")
    agent = archive.with_name(FROZEN_AGENT_NAME)
    command = [sys.executable, "-I", "-S", str(agent), str(project.directory / "stage")]
    (project.directory / "stage" / "signals").mkdir(exist_ok=True)
    project.config.write_text(
        "".join(
            f"[providers.{name}]\nfamily = '{family}'\ncommand = {json.dumps([*command, name])}\n"
            for name, family in PROVIDER_FAMILIES.items()
        )
    )


def read_result(project):
    """Return the result of the latest run of a project that `extract_archive` has set up."""
    journal = project.directory / "stage" / "journal"
    entries = map(json.loads, journal.read_text().splitlines() if journal.exists() else [])
    roles_by_pid = {entry["pid"]: entry["role"] for entry in entries}
    called_roles = sorted(roles_by_pid.values())
    return summarize_report(project.get_report()) | {
        "called_roles": called_roles,
        "new_call_count": len(called_roles),
    }


def summarize_report(report):
    """Return the parts of a final report that do not depend on the run id or on commit ids."""
    findings = [
        {key: len(value) if key == "commits" else value for key, value in finding.items()}
        for finding in report["findings"]
    ]
    return {
        "outcome": report["outcome"],
        "findings": findings,
        "call_count": report["spend"]["calls"],
    }


def read_expected(archive):
    """Return the content of `expected.json` in `archive`, with `report` and `continuation`."""
    expected = _read_expected_file(archive)
    if "continuation" in expected:
        return expected
    # The first ten archives contain only the report. Each `-interrupted` one has a `-finished`
    # counterpart from the same scenario, which gives its result.
    finished_archive = archive.with_name(archive.name.replace("-interrupted", "-finished"))
    final_report = _read_expected_file(finished_archive)
    result = summarize_report(final_report)
    result["new_call_count"] = result["call_count"] - expected["spend"]["calls"]
    steps = [make_command_step("resume", RUN, exit_code=final_report["code"])]
    return {"report": expected, "continuation": {"steps": steps, "result": result}}


def _read_expected_file(archive):
    with tarfile.open(archive) as tar:
        return json.load(tar.extractfile("expected.json"))


def _filter_member(member):
    if EXCLUDED_NAMES.intersection(Path(member.name).parts):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)
