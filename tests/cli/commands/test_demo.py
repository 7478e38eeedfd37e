import pytest

pytestmark = pytest.mark.slow


def test_demo_kills_run_and_resumes_it(project):
    project.env["TMPDIR"] = str(project.directory)
    result = project.run_relook("demo", expect=0)
    assert "status   interrupted" in result.stdout
    assert "Findings: 3 fixed." in result.stdout
    assert result.stderr.count("launched fix") == 3
