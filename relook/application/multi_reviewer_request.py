"""The options and the provider selections of a run with several independent reviewers."""

from collections.abc import Mapping
from typing import Annotated, override

from pydantic import BeforeValidator

from relook.adapters.providers.settings import Name
from relook.application.options import RunOptions
from relook.application.run_request import RunRequest
from relook.engine.errors import InvalidRequestError
from relook.workflows.core.roles import ProviderSelection
from relook.workflows.review.reviewer_config import (
    REVIEWER,
    VERIFIER,
    MultiReviewerConfig,
    make_role_name,
)

MAX_REVIEWER_COUNT = 16


def convert_to_tuple(value: object) -> object:
    """Let a repeatable option take a single string."""
    return () if value is None else (value,) if isinstance(value, str) else value


class MultiReviewerOptions(RunOptions):
    # One value, or a list. The models pair with the reviewers in order; "" is the default model.
    reviewer: Annotated[tuple[Name, ...], BeforeValidator(convert_to_tuple)] = ()
    reviewer_model: Annotated[tuple[str, ...], BeforeValidator(convert_to_tuple)] = ()
    verifier: str | None = None
    verifier_model: str | None = None


class MultiReviewerRequest[ConfigT: MultiReviewerConfig, OptionsT: MultiReviewerOptions](
    RunRequest[ConfigT, OptionsT]
):
    def register_reviewers(self) -> int:
        """Add each reviewer and its verifier to `selections`, and return the reviewer count."""
        reviewers = self._select_reviewers()
        for index, selection in enumerate(reviewers):
            self.selections[make_role_name(REVIEWER, index)] = selection
            # A stored run may have a verifier for each reviewer, and `--verifier` names them all.
            self.selections[make_role_name(VERIFIER, index)] = self.selections[VERIFIER]
        if self.selections[VERIFIER].model and not self.selections[VERIFIER].provider:
            raise InvalidRequestError("--verifier-model needs --verifier", code="missing-option")
        return len(reviewers)

    @override
    def get_overrides(self) -> Mapping[str, object]:
        """Omit the options that take lists, which `_select_reviewers` merges."""
        overrides = super().get_overrides().items()
        return {name: value for name, value in overrides if not name.startswith(REVIEWER)}

    def _select_reviewers(self) -> list[ProviderSelection]:
        """Return the distinct reviewers that the options name, or else the settings."""
        configured = self.selections[REVIEWER]
        names = self.options.reviewer or self.settings.reviewers or (configured.provider,)
        models = self.options.reviewer_model
        if len(names) > MAX_REVIEWER_COUNT:
            raise InvalidRequestError(
                f"a review takes at most {MAX_REVIEWER_COUNT} reviewers", code="invalid-option"
            )
        if models and len(models) != len(names):
            raise InvalidRequestError(
                "give one --reviewer-model for each --reviewer, in the same order;"
                " an empty one selects the provider's default",
                code="invalid-option",
            )
        # A configured model without a provider can apply only to a single reviewer.
        configured_provider = configured.provider or (names[0] if len(names) == 1 else None)
        default_models = [configured.model if name == configured_provider else "" for name in names]
        selections = (
            ProviderSelection(name, model or None)
            for name, model in zip(names, models or default_models, strict=True)
        )
        return list(dict.fromkeys(selections))
