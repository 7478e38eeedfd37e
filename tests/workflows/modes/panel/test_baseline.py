"""A baseline covers a defect, and not another one of its class on the same lines."""

import pytest

from tests.workflows.modes.fix.common import ADD
from tests.workflows.modes.panel.common import PANEL, write_panel_script

SCRIPT = """
    def read(task):
        reply = find_bugs(task)
        reply["findings"][0] |= {{"failure": {!r}, "defect_class": "arithmetic"}}
        return reply
"""


@pytest.mark.slow
def test_panel_counts_finding_as_known_only_when_failure_is_similar(project):
    project.commit_files({"add.py": ADD})
    write_panel_script(project, SCRIPT.format("Positive operands are subtracted"))
    project.run_relook(*PANEL, expect=0)
    fingerprint = project.get_report()["findings"][0]["fingerprint"]
    command = (*PANEL, "--new", "--fail-on", "major", "--baseline", project.get_status()["id"])
    for failure, exit_code in [("It subtracts two positive operands", 0), ("NaN is accepted", 1)]:
        write_panel_script(project, SCRIPT.format(failure))
        project.run_relook(*command, expect=exit_code)
        assert project.get_report()["findings"][0]["fingerprint"] == fingerprint
