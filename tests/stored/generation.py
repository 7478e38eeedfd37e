"""Runs a scenario with the installed code, and archives the run that it leaves."""

import json
import lzma
import shutil
import signal
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from relook.testing.script_controller import SCRIPTED_PROVIDER_PATH
from tests.stored.archive import (
    FROZEN_AGENT_NAME,
    STORED_DIRECTORY,
    extract_archive,
    read_result,
    write_archive,
)
from tests.stored.interruption import wait_for_workers
from tests.stored.steps import run_steps
from tests.support.project import Project


def detect_revision():
    """Return the revision of the store that the installed code writes."""
    with tempfile.TemporaryDirectory(prefix="stored-") as directory:
        project = Project(Path(directory).resolve())
        project.commit_files({"empty.py": "pass\n"})
        project.run_relook("panel", "--slots", "alpha,beta", "--rundir", "../run", expect=0)
        with closing(sqlite3.connect(project.directory / "run" / "run.db")) as database:
            return database.execute("SELECT version_num FROM alembic_version").fetchone()[0]


def generate_archive(scenario, archive):
    archive.parent.mkdir(exist_ok=True)
    if not (frozen_agent := archive.with_name(FROZEN_AGENT_NAME)).exists():
        shutil.copyfile(SCRIPTED_PROVIDER_PATH, frozen_agent)
    with tempfile.TemporaryDirectory(prefix="stored-") as directory:
        temporary_directory = Path(directory).resolve()
        draft_archive = temporary_directory / archive.name
        shutil.copyfile(frozen_agent, temporary_directory / FROZEN_AGENT_NAME)

        source = Project(temporary_directory / "source")
        _run_scenario(scenario, source)
        report = source.get_report(source.directory / "run")
        write_archive(draft_archive, source.directory, {})
        # As in the tests, the paths that the run stores must not exist when it continues.
        source_directory = source.directory.rename(temporary_directory / "moved")

        replay = Project(temporary_directory / "replay")
        extract_archive(draft_archive, replay)
        run_steps(replay, scenario.continuation)
        continuation = {"steps": scenario.continuation, "result": read_result(replay)}
        assert continuation["result"]["outcome"], f"unfinished: {json.dumps(continuation)}"

        expected = {"report": report, "continuation": continuation}
        write_archive(draft_archive, source_directory, expected)
        _validate_no_local_paths(draft_archive)
        shutil.copyfile(draft_archive, archive)


def _run_scenario(scenario, project):
    scenario.set_up(project)
    if not scenario.interruption:
        run_steps(project, scenario.steps)
        return
    *earlier_steps, last_step = scenario.steps
    run_steps(project, earlier_steps)
    install = scenario.interruption.install
    project.run_relook(*last_step["relook"], before=install, expect=-signal.SIGKILL)
    wait_for_workers(project.directory / "run")


def _validate_no_local_paths(archive):
    content = lzma.decompress(archive.read_bytes())
    for path in (STORED_DIRECTORY.parents[1], sys.prefix, sys.base_prefix, Path.home()):
        assert f"{path}/".encode() not in content, f"{archive.name} contains the path {path}"
