"""The code that runs in the reviewed project's interpreter works on old Python versions."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from relook.adapters.environments import imports, redirect
from relook.adapters.environments.environment import CandidateEnvironment
from relook.engine.errors import InvalidRequestError
from tests.adapters.git.checkouts import write_files

MINIMUM_VERSION = (3, 7)


def read_version(interpreter):
    """Return the major and minor version of `interpreter`, or `()` if it does not start."""
    argv = [interpreter, "-c", "import sys; print('%d %d' % sys.version_info[:2])"]
    result = subprocess.run(argv, capture_output=True, check=False)
    return tuple(map(int, result.stdout.split())) if result.returncode == 0 else ()


def find_oldest_interpreter():
    """Return the oldest supported Python among pyenv's, the system's and the current one."""
    pyenv_root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    interpreters = [Path(sys.executable), *pyenv_root.glob("versions/*/bin/python3")]
    for directory in ("/usr/bin", "/usr/local/bin"):
        programs = Path(directory).glob("python3*")
        interpreters += [path for path in programs if re.fullmatch(r"python3[.\d]*", path.name)]
    versions = {interpreter: read_version(interpreter) for interpreter in interpreters}
    supported = [path for path, version in versions.items() if version >= MINIMUM_VERSION]
    return min(supported, key=versions.get)


@pytest.fixture(scope="module")
def venv_directory(tmp_path_factory):
    """Return a virtual environment of the oldest interpreter."""
    directory = tmp_path_factory.mktemp("venv")
    argv = [find_oldest_interpreter(), "-m", "venv", "--without-pip", directory]
    subprocess.run(argv, check=True)
    return directory


@pytest.fixture
def environment(tmp_path, venv_directory, monkeypatch):
    """Return the candidate's environment, with the original installed in the venv as editable."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    root, tree = tmp_path / "project", tmp_path / "tree"
    write_files(root, {"src/shop/__init__.py": "ORIGIN = 'original'"})
    write_files(tree, {"src/shop/__init__.py": "ORIGIN = 'candidate'"})
    write_files(next(venv_directory.glob("lib/*/site-packages")), {"shop.pth": f"{root}/src\n"})
    environment = CandidateEnvironment(root, tree, tmp_path / "state")
    environment.install_dependencies()
    return environment


@pytest.mark.parametrize(
    "source", [Path(redirect.__file__).read_text(), imports.PROBE_SOURCE], ids=["redirect", "probe"]
)
def test_source_parses_as_minimum_python_version(source):
    assert ast.parse(source, feature_version=MINIMUM_VERSION).body


def test_redirect_imports_candidate_in_oldest_interpreter(environment, venv_directory):
    argv = [venv_directory / "bin/python", "-c", "import shop; print(shop.ORIGIN)"]
    assert subprocess.check_output(argv, env={}) == b"original\n"
    result = subprocess.run(
        argv, env=environment.build_variables({}), capture_output=True, check=True
    )
    assert (result.stdout, result.stderr) == (b"candidate\n", b"")


def test_probe_detects_import_of_original_in_oldest_interpreter(environment, venv_directory):
    interpreter = venv_directory / "bin/python"
    environment.verify_imports([f"{interpreter} -m shop"], lambda probe: probe)
    with pytest.raises(InvalidRequestError) as error:
        environment.verify_imports(
            [f"{interpreter} -I -m shop"], lambda probe: probe
        )  # -I disables the redirect.
    assert error.value.code == "check-imports-original"
