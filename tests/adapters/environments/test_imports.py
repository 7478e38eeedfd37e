import os
import subprocess
import sys
import venv

import pytest

from relook.engine.errors import InvalidRequestError
from tests.adapters.git.checkouts import create_repository, read_files, write_files

pytestmark = pytest.mark.slow

PROJECT_FILES = {
    ".gitignore": ".venv\n*.egg-info\n_version.py\n",
    "pyproject.toml": "[project]\nname = 'shop'\nversion = '1'\n",
    "src/shop/__init__.py": "from shop import _version\nORIGIN = 'original'\n",
    "src/shop/old.py": "",
}
CANDIDATE_FILES = {"src/shop/__init__.py": "from shop import _version\nORIGIN = 'candidate'\n"}
PRINT_ORIGIN = "import shop; print(shop.ORIGIN)"
# A minimal version of setuptools' editable finder, including its fallback for submodules.
FINDER_SOURCE = """\
import sys
from importlib.machinery import PathFinder
from importlib.util import spec_from_file_location
MAPPING = {{'shop': '{root}/src/shop'}}
class Finder:
    def find_spec(name, path=None, target=None):
        if name in MAPPING:
            return spec_from_file_location(name, MAPPING[name] + '/__init__.py')
        if (parent := name.rpartition('.')[0]) in MAPPING:
            return PathFinder.find_spec(name, [MAPPING[parent]])
sys.meta_path.append(Finder)
"""


@pytest.fixture
def root(tmp_path):
    root = create_repository(tmp_path / "project", PROJECT_FILES)
    write_files(root, {"src/shop/_version.py": ""})
    return root


def install_project(root, venv_directory, style):
    """Create a venv with the project `root` installed in `style`, and return its directory."""
    venv.create(venv_directory, symlinks=True)
    files_by_style = {
        "pth": {"__editable__.shop.pth": f"{root}/src\n"},
        "finder": {
            "__editable__.shop.pth": "import __editable___shop_finder\n",
            "__editable___shop_finder.py": FINDER_SOURCE.format(root=root),
        },
        "plain": read_files(root / "src"),
    }
    write_files(next(venv_directory.glob("lib/*/site-packages")), files_by_style[style])
    write_files(
        venv_directory, {"bin/print-origin": f"#!{venv_directory}/bin/python\n{PRINT_ORIGIN}\n"}
    )
    (venv_directory / "bin/print-origin").chmod(0o755)
    assert subprocess.check_output([venv_directory / "bin/print-origin"]) == b"original\n"
    return venv_directory


def assert_check_imports_candidate(candidate, venv_directory):
    original_files = read_files(candidate.root)
    write_files(candidate.tree, {**CANDIDATE_FILES, "src/shop/old.py": None})
    command_lines = [
        f"python -c '{PRINT_ORIGIN}'",
        f"cd / && {venv_directory}/bin/python -c '{PRINT_ORIGIN}'",
    ]
    candidate.verify_imports(command_lines)
    assert [candidate.read_check_output(command_line) for command_line in command_lines] == [
        "candidate"
    ] * 2
    assert "ModuleNotFoundError" in candidate.read_check_output("python -c 'import shop.old'")
    assert read_files(candidate.root) == original_files


@pytest.mark.parametrize("style", ["pth", "finder", "plain"])
@pytest.mark.parametrize("venv_path", ["project/.venv", "outside"])
def test_check_imports_candidate_for_each_install_style(
    root, create_candidate, monkeypatch, sandbox_mode, venv_path, style
):
    venv_directory = install_project(root, root.parent / venv_path, style)
    if venv_path == "outside":
        monkeypatch.setenv("PATH", f"{venv_directory}/bin:{os.environ['PATH']}")
    candidate = create_candidate(root)
    assert_check_imports_candidate(candidate, venv_directory)
    assert candidate.read_check_output("print-origin") == "candidate"


@pytest.mark.parametrize("layout", ["", "[tool.setuptools.package-dir]\nshop = 'src/shop'\n"])
@pytest.mark.parametrize("venv_path", ["project/.venv", "outside"])
def test_check_imports_candidate_when_pip_made_editable_install(
    root, create_candidate, monkeypatch, venv_path, layout
):
    write_files(root, {"pyproject.toml": PROJECT_FILES["pyproject.toml"] + layout})
    venv.create(venv_directory := root.parent / venv_path, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", venv_directory / "bin/python"]
    subprocess.run([*pip, "install", "-q", "-e", root], check=True)
    assert bool(list(venv_directory.glob("lib/*/site-packages/*finder.py"))) == bool(layout)
    monkeypatch.setenv("PATH", f"{venv_directory}/bin:{os.environ['PATH']}")
    assert_check_imports_candidate(create_candidate(root), venv_directory)


@pytest.mark.parametrize("style", ["pth", "finder"])
def test_copied_venv_works_without_variables_after_run_is_moved(root, create_candidate, style):
    install_project(root, root / ".venv", style)
    (root / ".venv").rename(root.parent / "real")
    (root / ".venv").symlink_to("../real")
    create_candidate(root).run_directory.rename(root.parent / "moved")
    candidate = create_candidate(root, "moved")
    write_files(candidate.tree, CANDIDATE_FILES)
    assert candidate.read_check_output("env -i .venv/bin/print-origin") == "candidate"
    assert candidate.read_check_output("echo $VIRTUAL_ENV") == str(candidate.tree / ".venv")


@pytest.mark.parametrize("style", ["pth", "plain"])
def test_verify_imports_rejects_check_that_would_import_original(root, create_candidate, style):
    bin_directory = install_project(root, root.parent / "outside", style) / "bin"
    verify_imports = create_candidate(root).verify_imports
    for command_line in (
        f"{bin_directory}/python -I -m shop",
        f"true && PYTHONPATH=. {bin_directory}/print-origin",
    ):
        with pytest.raises(InvalidRequestError, match=r" shop .*`setup`") as error:
            verify_imports([command_line])
        assert error.value.code == "check-imports-original"
    verify_imports(
        [
            f"PYTHONPATH=src {bin_directory}/print-origin",
            f"PYTHONPATH=x:$PYTHONPATH {bin_directory}/print-origin",
            "echo '",
        ]
    )


def test_redirect_runs_shadowed_sitecustomize(root, create_candidate):
    venv_directory = install_project(root, root / ".venv", "pth")
    write_files(
        next(venv_directory.glob("lib/*/site-packages")), {"sitecustomize.py": "print('shadowed')"}
    )
    assert create_candidate(root).read_check_output("print-origin").split() == [
        "shadowed",
        "original",
    ]
