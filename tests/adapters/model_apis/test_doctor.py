"""`relook doctor` checks model APIs without calling a model."""

import pytest

from tests.support.project import Project

pytestmark = pytest.mark.slow


def test_doctor_checks_keys_and_endpoints(tmp_path, mock_api):
    project = Project(tmp_path.resolve())
    key = "dummy-key-0123456789"
    project.env |= {"ANTHROPIC_API_KEY": key, "ANTHROPIC_BASE_URL": mock_api.base_url}
    project.config.write_text(
        "reviewer = 'google:gemini-2.5-pro'\n"
        "[providers.stopped]\napi = 'openai'\nbase_url = 'http://127.0.0.1:1/v1'\n"
    )

    result = project.run_relook("doctor", "--json", expect=1)

    checks = {check["name"]: check for check in result.json["providers"]}
    names = ("anthropic", "google:gemini-2.5-pro", "stopped")
    states = [(checks[name]["ready"], checks[name]["logged_in"]) for name in names]
    assert states == [(True, True), (False, False), (False, None)]
    assert checks["anthropic"]["api_keys"] == ["ANTHROPIC_API_KEY"]
    assert key not in result.stdout
    assert mock_api.requests == []
