"""Installs relook as users do, into a fresh virtual environment outside the checkout."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.third_party import CHECK, FILE, plant_bugs

REPOSITORY_ROOT = Path(__file__).parents[1]
SDK_NAMES = frozenset({"anthropic", "google-genai", "openai", "pydantic-ai-slim"})


def run_command(*argv, **options):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def build_wheel(directory):
    # This builds an sdist, and then the wheel from it.
    run_command(sys.executable, "-m", "build", "--outdir", directory, REPOSITORY_ROOT)
    return next(directory.glob("*.whl"))


def list_distributions(pip):
    packages = json.loads(run_command(*pip, "list", "--format=json"))
    return {canonicalize_name(package["name"]) for package in packages}


def list_optional_distributions():
    """Return the direct requirements of every extra but `dev`."""
    metadata = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
    extras = metadata["optional-dependencies"]
    requirements = [*extras[name] for name in extras.keys() - {"dev"}]
    return {canonicalize_name(Requirement(requirement).name) for requirement in requirements}


def get_git_url(_directory):
    return f"git+{REPOSITORY_ROOT.as_uri()}"


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("get_package", [build_wheel, get_git_url])
def test_installed_command_reviews_and_fixes_real_package(project, tmp_path, get_package):
    venv = tmp_path / "venv"
    run_command(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = (sys.executable, "-m", "pip", "--python", venv / "bin/python")
    run_command(*pip, "install", "--quiet", "--no-compile", get_package(tmp_path / "dist"))
    expected_source = plant_bugs(project)

    def run_installed_relook(*arguments):
        env = project.env | {"PATH": "/usr/bin:/bin"}
        return run_command(venv / "bin/relook", *arguments, cwd=project.root, env=env)

    ruff_options = ("--reviewer", "ruff", "--fixer", "ruff")
    status = json.loads(run_installed_relook("fix", *ruff_options, "--check", CHECK, "--json"))
    assert status["outcome"] == "clean"
    assert project.run_git("show", f"{status['branch']}:{FILE}") == expected_source
    assert project.run_git("rev-list", "--count", f"feature..{status['branch']}") == "2"
    run_installed_relook("apply")
    assert (project.root / FILE).read_text().strip() == expected_source

    assert list_distributions(pip).isdisjoint(SDK_NAMES)
    api_argv = [venv / "bin/relook", "review", "--reviewer", "ollama:qwen3"]
    result = subprocess.run(
        api_argv, cwd=project.root, env=project.env, capture_output=True, text=True, check=False
    )
    assert result.returncode == 2
    assert "[missing-extra]" in result.stderr
    if get_package is build_wheel:
        (wheel_path,) = (tmp_path / "dist").glob("*.whl")
        run_command(*pip, "install", "--quiet", "--no-compile", f"{wheel_path}[all]")
        assert list_distributions(pip) >= SDK_NAMES | list_optional_distributions()
