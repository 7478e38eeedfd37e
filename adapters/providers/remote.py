"""Represents the providers of a cluster's hosts to a driver, which need not have them installed."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import override

from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.providers.base import (
    Access,
    Preflight,
    Provider,
    ProviderOutput,
    ProviderRequest,
)
from relook.adapters.providers.families import get_model_family
from relook.adapters.providers.settings import ProviderSettings
from relook.adapters.sandbox.settings import SandboxSettings
from relook.engine.errors import InfrastructureError
from relook.engine.ports import Command, ProcessExit
from relook.engine.values import Value


class ProviderOffer(Value):
    """What a host tells drivers about one of its providers. It has no command and no secret."""

    name: str
    built_in: str | None  # The built-in provider that it is, or is a variant of.
    is_program: bool  # It is a `command`.
    model: str | None  # The default.
    family: str | None  # That of `model`.
    has_fixed_family: bool  # `family` is configured, and so applies to every model.
    is_agent: bool
    confines_readers: bool
    reports_cost: bool
    shell_accesses: tuple[Access, ...]  # Those with which it can run commands in a sandbox.
    unconfined_shell_accesses: tuple[Access, ...]
    isolates_network: bool
    isolates_network_unconfined: bool
    definition_digest: str  # Of everything that can change its replies, for the review cache.

    @property
    def capability(self) -> str:
        """Names the offers that are interchangeable. Hosts may differ in paths and logins."""
        fields = self.model_dump(exclude={"definition_digest"})
        return f"provider.{self.name}.{hashlib.sha256(json.dumps(fields).encode()).hexdigest()[:8]}"

    def has_shell(self, access: Access, unconfined: bool) -> bool:
        return access in (self.unconfined_shell_accesses if unconfined else self.shell_accesses)


class RemoteProvider(Provider):
    """Describes the provider in `offers`. Only its hosts build commands and parse output.

    `built_in` is the driver's own instance of the same built-in provider, for its file rules.
    """

    def __init__(
        self, offers: list[ProviderOffer], model: str | None, built_in: Provider | None
    ) -> None:
        self._offer = offer = offers[0]
        self._built_in = built_in
        self.name = offer.name
        self.model = model or offer.model
        has_offered_family = offer.has_fixed_family or self.model == offer.model
        self.family = offer.family if has_offered_family else get_model_family(self.model)
        self.is_agent = offer.is_agent
        self.confines_readers = offer.confines_readers
        self.reports_cost = offer.reports_cost
        self.definition_digests = sorted({offer.definition_digest for offer in offers})

    @override
    def build_command(self, request: ProviderRequest) -> Command:
        raise TypeError(f"{self.name} runs only on the hosts of a cluster")

    @override
    def parse_output(
        self, directory: AttemptDirectory, process_exit: ProcessExit | None
    ) -> ProviderOutput:
        raise TypeError(f"{self.name} runs only on the hosts of a cluster")

    @override
    def run_preflight(self, access: Access, unconfined: bool) -> Preflight:
        return Preflight()  # A host does not start unless the preflight passes there.

    @override
    def has_shell(self, access: Access, unconfined: bool) -> bool:
        return self._offer.has_shell(access, unconfined)

    @override
    def isolates_network(self, sandbox: SandboxSettings | None) -> bool:
        offer = self._offer  # The host has applied its own sandbox settings.
        return offer.isolates_network_unconfined if sandbox is None else offer.isolates_network

    @override
    def get_skip_reason(self, path: str) -> str | None:
        return self._built_in.get_skip_reason(path) if self._built_in else None


class OfferedProviders(dict[str, ProviderSettings]):
    """The providers of a cluster, which replace the `[providers]` tables of the driver's config.

    Only the fallbacks come from those tables, `configured`. `hint` is appended to an error.
    """

    def __init__(
        self, offers: Iterable[ProviderOffer], configured: Mapping[str, ProviderSettings], hint: str
    ) -> None:
        self._hint = hint
        self._offers_by_name: dict[str, list[ProviderOffer]] = {}
        for offer in offers:
            self._offers_by_name.setdefault(offer.name, []).append(offer)
        for name, (offer, *_) in self._offers_by_name.items():
            local = configured.get(name, ProviderSettings())
            self[name] = ProviderSettings(
                command=(name,) if offer.is_program else None,
                cli=offer.built_in,
                fallback=local.fallback if local.fallback in self._offers_by_name else None,
                fallback_after=local.fallback_after,
            )

    def list_offers(self, name: str) -> list[ProviderOffer]:
        """Raise `InfrastructureError` unless hosts offer `name`, and agree on what it is."""
        if not (offers := self._offers_by_name.get(name)):
            raise InfrastructureError(
                f"no host offers {name}; start `relook worker --provider {name}` on one, or see"
                f" `relook cluster status`{self._hint}",
                code="no-host",
            )
        if len({offer.capability for offer in offers}) > 1:
            raise InfrastructureError(
                f"the hosts that offer {name} differ in its model, family, price or sandbox; see"
                " `relook cluster status --json`, and configure them alike or use two names",
                code="hosts-disagree",
            )
        return offers
