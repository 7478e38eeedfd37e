import sys

import pytest

from tests.workflows.modes.fix.common import ADD, FIX

pytestmark = pytest.mark.slow


def test_diff_prints_exact_bytes_for_git_apply(project):
    latin1_source = b"# caf\xe9\r\n" + ADD.replace("\n", "\r\n").encode()
    project.create_change({"add.py": latin1_source}).run_relook(*FIX, expect=0)
    assert "1 file changed" in project.run_relook("diff", "--stat", expect=0).stdout
    with (patch := project.directory / "patch").open("w") as file:
        project.run_relook("diff", expect=0, before=lambda: setattr(sys, "stdout", file))
    project.run_git("apply", "--whitespace=nowarn", patch)
    assert (project.root / "add.py").read_bytes() == latin1_source.replace(b"-", b"+")
