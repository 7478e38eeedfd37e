"""Extracts an earlier release from git history, and runs it with the current interpreter."""

import io
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

OLD_COMMIT = "5db83e415bfe0a4cc8dec6454d51e8831965ac65"
REPOSITORY_ROOT = Path(__file__).parents[2]

# The current code is installed in editable mode, so it could supply any module that is missing
# from the extracted tree. This import hook fails unless each relook module is in that tree.
BOOTSTRAP = """
import runpy, sys
from importlib.machinery import PathFinder

source_directory, program = sys.argv[1:3]
sys.argv[:3] = [program]
sys.path.insert(0, source_directory)

class OldReleaseFinder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name.partition(".")[0] != "relook":
            return None
        spec = PathFinder.find_spec(name, path)
        origin = spec and spec.origin
        assert origin and origin.startswith(source_directory + "/"), f"{name} is from {origin}"
        return spec

assert "relook" not in sys.modules, "relook was imported before the import hook was installed"
sys.meta_path.insert(0, OldReleaseFinder)
(runpy.run_module if program == "relook" else runpy.run_path)(program, run_name="__main__")
"""


def extract_old_release(output_directory):
    result = subprocess.run(
        ["git", "archive", OLD_COMMIT], cwd=REPOSITORY_ROOT, capture_output=True, check=False
    )
    assert result.returncode == 0, (
        f"`git archive {OLD_COMMIT}` failed; a shallow clone needs `git fetch --unshallow`:"
        f" {result.stderr.decode()}"
    )
    with tarfile.open(fileobj=io.BytesIO(result.stdout)) as tar:
        tar.extractall(output_directory, filter="data")


class OldProcess:
    """`program` is "relook" or the path of a script. Either one imports the old release."""

    def __init__(self, source_directory, project, program, arguments):
        # A file, since workers that outlive the process could keep a pipe open.
        self._output_file = tempfile.TemporaryFile("a+", encoding="utf-8")  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", BOOTSTRAP, source_directory, program, *arguments],
            cwd=project.root,
            env=project.env,
            stdin=subprocess.DEVNULL,
            stdout=self._output_file,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def is_running(self):
        return self._process.poll() is None

    def wait_for_exit(self, expected_code):
        """Return the output of the process."""
        exit_code = self._process.wait()
        self._output_file.seek(0)
        output = self._output_file.read()
        assert exit_code == expected_code, f"exit {exit_code}, expected {expected_code}\n{output}"
        return output

    def kill(self):
        self._process.kill()
        self._process.wait()
        self._output_file.close()
