"""Describes everything about a provider that can change its replies."""

import hashlib
import inspect
import os
import shutil
from collections.abc import Iterable
from typing import Any
lazy from importlib import metadata

from pydantic import BaseModel

from relook.adapters.providers.agent_cli import AgentCliProvider
from relook.adapters.providers.api.provider import ApiProvider
from relook.adapters.providers.base import Provider
from relook.adapters.providers.command import CommandProvider
from relook.adapters.providers.remote import RemoteProvider
from relook.adapters.providers.ruff import RuffProvider
from relook.adapters.providers.slot import SlotProvider

MAX_SCRIPT_SIZE_BYTES = 1 << 20  # A larger file is taken to be an interpreter, and is not hashed.
# These decide whether a call completes and what it costs, but not what it replies.
_IGNORED_SETTINGS = frozenset(
    {"timeout", "stall", "price", "pass_api_key", "fallback", "fallback_after", "slots"}
)


def describe_provider(provider: Provider) -> dict[str, Any]:
    """Return the definition of `provider` as JSON. It may contain secrets, so store only a hash."""
    definition: dict[str, Any] = {
        "name": provider.name,
        "model": provider.model,
        "family": provider.family,
    }
    if isinstance(provider, RemoteProvider):
        return definition | {"hosts": provider.definition_digests}
    if isinstance(provider, RuffProvider):
        return definition | {"version": metadata.version("ruff")}
    if isinstance(settings := getattr(provider, "settings", None), BaseModel):
        definition["settings"] = settings.model_dump(mode="json", exclude=set(_IGNORED_SETTINGS))
    if isinstance(provider, AgentCliProvider) and not provider.model:
        definition["default_model"] = provider.get_default_model()
    if isinstance(provider, ApiProvider):
        definition["base_url"] = provider.endpoint.base_url  # A variable may have set it.
    if not type(provider).__module__.startswith("relook."):
        definition["plugin"] = _hash_scripts([inspect.getfile(type(provider))])
    if arguments := list_command_arguments(provider):
        program = shutil.which(arguments[0]) or ""
        definition["scripts"] = _hash_scripts([program, *arguments])
    return definition


def list_command_arguments(provider: Provider) -> list[str]:
    """Return the arguments of the commands that the user defined for `provider`, if any."""
    match provider:
        case CommandProvider(settings=settings):
            return [*(settings.command or ()), *settings.args]
        case SlotProvider(settings=slot):
            return [*slot.read_only.command, *slot.write_capable.command]
    return []


def _hash_scripts(arguments: Iterable[str]) -> list[str]:
    """Return the hash of each small file that one of `arguments` names by its absolute path."""
    digests = []
    for path in arguments:
        is_readable = os.path.isabs(path) and os.path.isfile(path) and os.access(path, os.R_OK)
        if is_readable and os.path.getsize(path) <= MAX_SCRIPT_SIZE_BYTES:
            with open(path, "rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests
