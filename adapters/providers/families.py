"""Maps a model name to its family (its vendor), which decides whether a review is independent."""

import re

MODEL_PATTERNS_BY_FAMILY = frozendict(
    anthropic=r"claude|opus|opusplan|sonnet|haiku|fable|mythos",
    openai=r"gpt|chatgpt|codex|o\d",
    google=r"gemini|gemma",
    xai=r"grok",
    meta=r"llama|codellama",
    mistral=r"mistral|mixtral|codestral|devstral|magistral",
    deepseek=r"deepseek",
    alibaba=r"qwen|qwq",
    moonshot=r"kimi",
    zhipu=r"glm",
)


def get_model_family(model: str | None) -> str | None:
    """Return the family of `model`, or None unless its name matches exactly one.

    The name of a distilled model can match two.
    """
    name = (model or "").lower().rpartition("/")[2]  # The prefix names only the hosting service.
    families = [
        family
        for family, pattern in MODEL_PATTERNS_BY_FAMILY.items()
        if re.search(rf"(?<![a-z0-9])(?:{pattern})(?![a-z])", name)
    ]
    return families[0] if len(families) == 1 else None


def are_different_families(first: str | None, second: str | None) -> bool:
    """Return whether both families are known and differ, ignoring case."""
    return first is not None and second is not None and first.casefold() != second.casefold()
