"""Tests of provider settings, provider creation and model families."""

import json

import pytest
from pydantic import ValidationError

from relook.adapters.providers.families import are_different_families
from relook.adapters.providers.registry import create_provider, list_installed_agents
from relook.adapters.providers.settings import ProviderSettings
from relook.engine.errors import InvalidRequestError
from tests.adapters.providers.support import build_provider


@pytest.mark.parametrize(
    "table",
    [
        {"command": []},
        {"command": "agent --fast"},
        {"command": ["a"], "cli": "claude"},
        {"comand": ["a"]},
        {"timeout": 0},
        {"stall": float("nan")},
        {"env": {"A=B": "c"}},
        {"args": ["a\0"]},
        {"price": {"input": -1, "output": 1}},
    ],
)
def test_provider_settings_rejects_invalid_table(table):
    with pytest.raises(ValidationError):
        ProviderSettings(**table)


@pytest.mark.parametrize(
    ("name", "model", "expected_code", "expected_pattern"),
    [
        ("clod", None, "unknown-provider", "claude, codex, .*ruff, custom"),
        ("custom", None, "invalid-provider-settings", r"\[providers.custom\].*`command"),
        ("ruff", "opus", "invalid-provider-settings", "ruff"),
        ("claude", "a\nb", "invalid-model-name", r"a\\nb"),
    ],
)
def test_create_provider_rejects_invalid_request(name, model, expected_code, expected_pattern):
    with pytest.raises(InvalidRequestError, match=expected_pattern) as error:
        create_provider(name, model, {"custom": ProviderSettings(cli="grok")})
    assert error.value.code == expected_code


def test_create_provider_keeps_variant_name_and_overrides_its_model():
    variant = create_provider(
        "deep", "opus", {"deep": ProviderSettings(cli="claude", model="haiku")}
    )
    assert (variant.name, variant.program, variant.model) == ("deep", "claude", "opus")


def test_list_installed_agents_returns_order_of_preference(tmp_path, monkeypatch):
    for name in ("ruff", "gemini", "codex"):
        (tmp_path / name).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert list_installed_agents({}) == ["codex", "gemini"]


@pytest.mark.parametrize(
    ("name", "table", "family"),
    [
        ("claude", {}, "anthropic"),
        ("claude", {"model": "qwen3-coder"}, "alibaba"),
        ("claude", {"model": "house-model"}, None),
        ("claude", {"env": {"ANTHROPIC_MODEL": "glm-5"}}, "zhipu"),
        ("claude", {"model": "claude-mythos-5-2"}, "anthropic"),
        ("claude", {"model": "fable"}, "anthropic"),
        ("claude", {"model": "best"}, "anthropic"),
        ("claude", {"model": "default"}, "anthropic"),
        ("claude", {"model": "opusplan"}, "anthropic"),
        ("claude", {"env": {"ANTHROPIC_DEFAULT_OPUS_MODEL": "glm-5"}}, None),
        ("gemini", {"model": "flash"}, "google"),
        ("codex", {}, "openai"),
        ("codex", {"args": ["--oss"]}, None),
        ("copilot", {}, None),
        ("copilot", {"model": "gpt-5.4"}, "openai"),
        ("opencode", {"model": "openai/us.anthropic.claude-opus-4"}, "anthropic"),
        ("opencode", {"model": "ollama/deepseek-r1-distill-llama"}, None),
        ("opencode", {"model": "x/octopus", "family": "acme"}, "acme"),
    ],
)
def test_provider_family_follows_model_or_config(name, table, family, tmp_path):
    env = dict.fromkeys(["CODEX_HOME", "CLAUDE_CONFIG_DIR"], str(tmp_path))
    env |= {"ANTHROPIC_MODEL": "", "COPILOT_MODEL": ""}
    assert build_provider(name, **table | {"env": env | table.get("env", {})}).family == family


def test_are_different_families_requires_two_known_families():
    assert are_different_families("openai", "google")
    assert not are_different_families("openai", "OpenAI")
    assert not are_different_families(None, "openai")
    assert not are_different_families(None, None)


@pytest.mark.parametrize(
    ("settings", "model", "family"),
    [
        ({"env": {"ANTHROPIC_MODEL": "glm-5"}}, None, "zhipu"),
        ({"model": "kimi-k2"}, None, "moonshot"),
        ({"env": {"ANTHROPIC_DEFAULT_OPUS_MODEL": "gpt-5.5"}}, "opus[1m]", "openai"),
    ],
)
def test_claude_family_follows_gateway_settings(tmp_path, settings, model, family):
    (tmp_path / "settings.json").write_text(json.dumps(settings))
    env = {"CLAUDE_CONFIG_DIR": str(tmp_path), "ANTHROPIC_MODEL": ""}
    claude = build_provider("claude", model=model, env=env)
    assert (claude.family, claude.reports_cost) == (family, False)
