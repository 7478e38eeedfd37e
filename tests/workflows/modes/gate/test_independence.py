import pytest

from relook.adapters.providers.settings import ProviderSettings
from relook.workflows.core.run_config import RoleAssignment
from relook.workflows.modes.gate.config import GateConfig
from relook.workflows.modes.gate.independence import AuthorRelation, find_author_relation


@pytest.mark.parametrize(
    ("reviewer", "author", "expected"),
    [
        (RoleAssignment(provider="claude"), "Claude (opus)", AuthorRelation.SAME),
        (RoleAssignment(provider="copilot", model="gpt-5"), "codex:gpt-5", AuthorRelation.SAME),
        (RoleAssignment(provider="deep"), "claude:opus", AuthorRelation.DESCENDANT),
        (RoleAssignment(provider="deep"), "codex", None),
        (RoleAssignment(provider="claude"), "Claudette", None),
    ],
)
def test_find_author_relation_compares_provider_model_and_cli(reviewer, author, expected):
    configured = {"deep": ProviderSettings(cli="claude")}
    config = GateConfig.model_construct(author=author)
    assert find_author_relation(reviewer, config, configured) == expected
