import os
import shutil
import subprocess

import pytest

from relook.adapters.environments.environment import CandidateEnvironment
from relook.adapters.sandbox import unconfined
from tests.adapters.git.checkouts import (
    create_repository,
    read_files,
    write_files,
    write_shell_script,
)


@pytest.fixture
def root(tmp_path):
    gitignore = "node_modules\n.env\ndist\ndata\n*.egg-info\n"
    gitignore += "*_pb2.py\ngenerated\n*.js\n*_settings.py"
    return create_repository(
        tmp_path / "project", {".gitignore": gitignore, "src/app.ts": "tracked"}
    )


def test_install_copies_only_dependencies_and_generated_modules(root, create_candidate):
    included_paths = ["src/api_pb2.py", "src/app.egg-info/PKG-INFO", "src/generated/deep/client.ts"]
    included_paths += ["env/pyvenv.cfg", "web/node_modules/x/index.js"]
    excluded_paths = [
        ".env",
        "dist/app.js",
        "data/script.py",
        "src/app.js",
        "src/local_settings.py",
    ]
    excluded_paths += ["untracked.py", "web/node_modules/.cache/compiled"]
    write_files(root, dict.fromkeys(included_paths + excluded_paths, ""))
    candidate = create_candidate(root)
    assert set(read_files(candidate.tree)) == {".gitignore", "src/app.ts", *included_paths}
    capture = candidate.workspace.capture_tree("work", candidate.head)
    assert (capture.tree, capture.excluded_paths) == (
        candidate.workspace.get_tree_id(candidate.head),
        {},
    )


def test_install_copies_dependency_again_only_when_missing(root, create_candidate):
    write_files(root, {"node_modules/x.js": "first"})
    candidate = create_candidate(root)
    write_files(root, {"node_modules/x.js": "second"})
    candidate.reset_tree()
    assert candidate.read_check_output("cat node_modules/x.js") == "first"
    shutil.rmtree(candidate.tree / "node_modules")
    (candidate.tree / "node_modules").symlink_to(root / "node_modules")
    write_files(candidate.run_directory, {"environment/draft/left by a crash": ""})
    candidate.reset_tree()
    assert not (candidate.tree / "node_modules").is_symlink()
    assert read_files(candidate.tree / "node_modules") == {"x.js": b"second"}


def test_list_dependency_paths_works_outside_git(tmp_path):
    write_files(tmp_path / "plain", {"a.py": "", ".venv/pyvenv.cfg": "", "web/node_modules/x": ""})
    environment = CandidateEnvironment(tmp_path / "plain", tmp_path / "tree", tmp_path / "state")
    assert environment.list_dependency_paths() == [".venv", "web/node_modules"]


def test_build_variables_replaces_checkout_path_with_tree(root, create_candidate):
    candidate = create_candidate(root)
    base_variables = {
        "PATH": f"{root}/bin:{root}-2/bin",
        "CODEX_HOME": f"{root}/.codex",
        "OLDPWD": str(root),
    }
    variables = candidate.environment.build_variables(
        base_variables | {"DB": f"sqlite://{root}/db"}
    )
    assert variables["PATH"] == f"{candidate.tree}/bin:{root}-2/bin"
    assert variables["DB"] == f"sqlite://{candidate.tree}/db"
    assert variables["CODEX_HOME"] == base_variables["CODEX_HOME"]
    assert "OLDPWD" not in variables


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_node_check_imports_candidate(tmp_path, create_candidate, sandbox_mode):
    module = "packages/shop/index.js"
    files = {
        ".gitignore": "node_modules",
        module: "exports.origin = require('nested') + 'original'",
    }
    root = create_repository(tmp_path / "project", files)
    write_files(root, {"packages/shop/node_modules/nested.js": "module.exports = ''"})
    runner_source = "console.log(require('relative').origin, require('absolute').origin)"
    write_files(root, {"node_modules/runner/cli.js": f"#!/usr/bin/env node\n{runner_source}"})
    (root / "node_modules/runner/cli.js").chmod(0o755)
    (root / "node_modules/.bin").mkdir()
    (root / "node_modules/.bin/runner").symlink_to("../runner/cli.js")
    (root / "node_modules/relative").symlink_to("../packages/shop")
    (root / "node_modules/absolute").symlink_to(root / "packages/shop")
    candidate = create_candidate(root)
    write_files(candidate.tree, {module: files[module].replace("original", "candidate")})
    assert (
        candidate.read_check_output("runner && touch node_modules/written") == "candidate candidate"
    )
    assert not (root / "node_modules/written").exists()


def test_check_passes_through_exit_code_output_and_variables(
    root, create_candidate, monkeypatch, sandbox_mode
):
    monkeypatch.setenv("GREETING", "hello")
    result = create_candidate(root).run_check("echo $GREETING >&2; echo $UV_NO_SYNC; exit 7")
    assert (result.returncode, result.stdout) == (7, "hello\n1\n")


def test_check_replaces_checkout_path_in_command_line(root, create_candidate):
    candidate = create_candidate(root, "it's a $run")
    write_files(candidate.tree, {"x": "tree "})
    assert (
        candidate.read_check_output(f"""cat {root}/x "{root}/x" '{root}/x'""") == "tree tree tree"
    )


@pytest.mark.skipif(not unconfined.find_bubblewrap(), reason="bubblewrap does not work here")
def test_check_can_write_only_to_tree_under_bubblewrap(root, create_candidate):
    candidate = create_candidate(root)
    output = candidate.read_check_output("touch created ../../store ../../../project/leak")
    assert output.count("Read-only") == 2
    assert (candidate.tree / "created").exists()


def test_check_outlives_parent_process(root, tmp_path, create_candidate, sandbox_mode):
    os.mkfifo(release_fifo := tmp_path / "release")
    command_line = f"echo started; read x < {release_fifo}; echo survived"
    check_command = create_candidate(root).build_command(command_line)
    argv = ["sh", "-c", '"$@" & wait', "parent", *check_command.argv]
    with subprocess.Popen(argv, env=check_command.env, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"started\n"
        parent.kill()
        parent.wait()
        release_fifo.write_text("\n")
        assert parent.stdout.read() == b"survived\n"


def test_find_bubblewrap_returns_none_when_probe_fails(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(write_shell_script(tmp_path / "bin/bwrap", "exit 1").parent))
    assert unconfined.find_bubblewrap.__wrapped__() is None
