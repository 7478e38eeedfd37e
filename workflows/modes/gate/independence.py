"""Ensures that the reviewer is independent of the candidate's author."""

import re
from enum import StrEnum

from relook.adapters.providers.base import Access
from relook.adapters.providers.registry import list_installed_agents
from relook.engine.errors import InvalidRequestError
from relook.workflows.core.roles import ConfiguredProviders, ProviderSelection, Role, assign_role
from relook.workflows.core.run_config import RoleAssignment
from relook.workflows.modes.gate.config import REVIEWER, GateConfig

_NAME_SEPARATORS = re.compile(r"[/:()]")


class AuthorRelation(StrEnum):
    """How a reviewer depends on the author. Each value completes "the reviewer ..."."""

    SAME = "is the author"
    DESCENDANT = "descends from the author"


_ERROR_CODES = frozendict(
    {
        AuthorRelation.SAME: "reviewer-is-author",
        AuthorRelation.DESCENDANT: "reviewer-descends-from-author",
    }
)


def assign_independent_reviewer(
    config: GateConfig, selection: ProviderSelection, configured: ConfiguredProviders
) -> RoleAssignment:
    """Return the selected reviewer, or by default the first independent agent that is installed.

    Raises `InvalidRequestError` if that reviewer depends on the author.
    """
    independent_agents = (
        name
        for name in list_installed_agents(configured)
        if not find_author_relation(RoleAssignment(provider=name), config, configured)
    )
    role = Role(Access.READ, default=next(independent_agents, None))
    reviewer = assign_role(REVIEWER, role, selection, configured, config.unconfined)
    if relation := find_author_relation(reviewer, config, configured):
        raise InvalidRequestError(
            f"the reviewer, {reviewer}, {relation} ({config.author}); name another --reviewer",
            code=_ERROR_CODES[relation],
        )
    return reviewer


def find_author_relation(
    reviewer: RoleAssignment, config: GateConfig, configured: ConfiguredProviders
) -> AuthorRelation | None:
    """Return how `reviewer` depends on `config.author`, or None if it is independent."""
    author_names = {config.author.casefold(), *_split_name(config.author)}
    reviewer_names = filter(None, (reviewer.provider, reviewer.model))
    if any(name.casefold() in author_names for name in reviewer_names):
        return AuthorRelation.SAME
    ancestors = [reviewer.provider, *config.reviewer_ancestry]
    if (settings := configured.get(reviewer.provider)) and settings.cli:
        ancestors.append(settings.cli)
    if any(is_related_name(name, config.author) for name in ancestors):
        return AuthorRelation.DESCENDANT
    return None


def is_related_name(first: str, second: str) -> bool:
    """Return whether the components of one name are a prefix of those of the other.

    `claude` is related to `claude/tester`, but `team/ann` is not related to `team/bo`.
    """
    component_pairs = zip(_split_name(first), _split_name(second), strict=False)
    return all(left == right for left, right in component_pairs)


def _split_name(name: str) -> list[str]:
    components = map(str.strip, _NAME_SEPARATORS.split(name.casefold()))
    return [component for component in components if component]
