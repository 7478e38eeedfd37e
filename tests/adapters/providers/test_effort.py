"""The `effort` setting. The agent CLI tests show that it reaches the model."""

import pytest

from relook.adapters.providers.registry import create_provider
from relook.adapters.providers.settings import ProviderSettings
from relook.engine.errors import InvalidRequestError


@pytest.mark.parametrize(
    "settings",
    [
        ProviderSettings(cli="gemini", effort="high"),
        ProviderSettings(cli="ruff", effort="high"),
        ProviderSettings(command=("agent",), effort="high"),
        ProviderSettings(cli="claude", effort="highest"),
    ],
)
def test_create_provider_rejects_effort_that_would_be_ignored(settings):
    with pytest.raises(InvalidRequestError) as raised:
        create_provider("own", None, {"own": settings})
    assert raised.value.code == "invalid-provider-settings"
