import pytest

from relook.adapters.providers.agent_cli import AgentCliProvider
from relook.adapters.providers.base import Preflight
from relook.adapters.providers.settings import ProviderSettings
from relook.workflows.core.roles import ProviderSelection, assign_role
from relook.workflows.review import verifier_selection
from relook.workflows.review.verifier_selection import READER_ROLE, select_verifier

CONFIGURED = frozendict(local=ProviderSettings(command=["true"], family="acme"))


@pytest.mark.parametrize(
    ("reviewer_names", "logged_in_names", "expected_name"),
    [
        (["claude"], {"claude", "codex"}, "codex"),
        (["claude"], {"claude"}, "claude"),
        (["claude", "local"], {"claude", "codex"}, "local"),
        (["local"], {"claude", "codex"}, "local"),
        (["ruff"], {"claude", "codex"}, "ruff"),
    ],
)
def test_select_verifier_prefers_other_family_that_user_can_use(
    monkeypatch, reviewer_names, logged_in_names, expected_name
):
    def run_preflight(provider, access, unconfined):
        return Preflight(errors=[] if provider.name in logged_in_names else ["no login"])

    monkeypatch.setattr(verifier_selection, "list_installed_agents", lambda _: ["claude", "codex"])
    monkeypatch.setattr(AgentCliProvider, "run_preflight", run_preflight)
    reviewers = [
        assign_role("reviewer", READER_ROLE, ProviderSelection(name), CONFIGURED, False)
        for name in reviewer_names
    ]

    assert select_verifier(reviewers[0], reviewers, CONFIGURED, False).provider == expected_name
