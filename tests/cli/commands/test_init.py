import json
import shutil
import tomllib

import pytest

from relook.application.settings import Settings
from tests.workflows.modes.fix.common import FIX, SOUND

PACKAGE_JSON = json.dumps({"scripts": {"test": "vitest", "lint": "eslint .", "dev": "vite"}})
PROJECTS = {
    "python": (
        {"pyproject.toml": "[tool.ruff]\n[tool.mypy]\n", "tests/test_a.py": "", "uv.lock": ""},
        {"checks": ["ruff check", "mypy .", "pytest -q"], "exclude": ["*.lock"]},
    ),
    "mypy with targets": ({"mypy.ini": "[mypy]\nfiles = src\n"}, {"checks": ["mypy"]}),
    "node": (
        {"package.json": PACKAGE_JSON, "pnpm-lock.yaml": ""},
        {
            "checks": ["pnpm run lint", "pnpm run test"],
            "setup": "pnpm install --frozen-lockfile",
            "exclude": ["pnpm-lock.yaml"],
        },
    ),
    "go": (
        {"go.mod": "", "vendor/x/x_test.py": "", "Makefile": "test:\n"},
        {"checks": ["go vet ./...", "go test ./..."], "exclude": ["vendor/"]},
    ),
    "make": ({"Makefile": "lint := no\ntest: all\n"}, {"checks": ["make test"]}),
    "missing program": ({"pom.xml": "", "Makefile": "test:\n"}, {"checks": ["make test"]}),
    "review config": ({"review.config.json": '{"dod": ["true"]}', "Cargo.toml": ""}, {}),
    "broken files": ({"package.json": "[1", "pyproject.toml": b"\xff\xfe"}, {}),
    "empty": ({}, {}),
}


@pytest.mark.parametrize(("files", "expected"), PROJECTS.values(), ids=PROJECTS)
def test_init_proposes_checks_and_exclusions_from_project_files(project, files, expected):
    project.write_files(files)
    (bin_directory := project.directory / "bin").mkdir()
    for program in ("ruff", "mypy", "pytest", "pnpm", "go", "make", "git"):
        (bin_directory / program).symlink_to(shutil.which("git"))
    project.env["PATH"] = str(bin_directory)
    proposal = tomllib.loads(project.run_relook("init", "--dry-run", expect=0).stdout)
    assert proposal == expected
    Settings.model_validate(proposal)
    assert not (project.root / "relook.toml").exists()


def test_init_writes_usable_config_and_never_overwrites_it(project):
    project.write_files({"test_sums.py": "def test_sums():\n    assert 1 + 1 == 2\n"})
    proposal = project.run_relook("init", expect=0).stdout
    assert (project.root / "relook.toml").read_text() == proposal
    assert project.run_relook("init", expect=2).error_code == "config-exists"
    project.create_change({"calc.py": SOUND})
    assert "checks: pytest -q" in project.run_relook(*FIX, "--dry-run", expect=0).stdout


def test_init_is_rejected_when_outside_repository(project):
    project.root = project.agent_directory
    assert project.run_relook("init", expect=2).error_code == "not-a-repository"
