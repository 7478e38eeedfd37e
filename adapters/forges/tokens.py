"""Keeps the tokens of forges out of the processes that a run launches."""

import os
from collections.abc import Collection, Mapping

from relook.adapters.forges.settings import BUILT_IN_FORGES, ForgeSettings
from relook.adapters.secrets.variables import MIN_VALUE_LENGTH

# The user sets this in order to give a token to that agent.
_AGENT_LOGIN_VARIABLE = "COPILOT_GITHUB_TOKEN"


def list_tokens(configured: Mapping[str, ForgeSettings]) -> set[str]:
    """Return the tokens that the environment has for the `configured` and the built-in forges."""
    all_settings = [*BUILT_IN_FORGES.values(), *configured.values()]
    values = {os.environ.get(settings.token_env, "").strip() for settings in all_settings}
    # A placeholder, such as "x", is also the value of unrelated variables.
    return {value for value in values if len(value) >= MIN_VALUE_LENGTH}


def omit_tokens(env: Mapping[str, str], tokens: Collection[str]) -> dict[str, str]:
    """Return `env` without the variables that equal one of `tokens`, such as a copy in GH_TOKEN."""
    return {
        name: value
        for name, value in env.items()
        if value.strip() not in tokens or name == _AGENT_LOGIN_VARIABLE
    }
