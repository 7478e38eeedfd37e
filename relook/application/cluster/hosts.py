"""Makes this machine a host of a cluster, as `relook worker` does."""

from threading import Event
from typing import Annotated

from pydantic import Field, StrictBool, StrictInt

from relook.adapters.cluster.credentials import list_cluster_secrets
from relook.adapters.cluster.host.directory import HostDirectory
from relook.adapters.cluster.host.offers import create_offer
from relook.adapters.cluster.host.policy import HostPolicy
from relook.adapters.cluster.settings import ClusterSettings
from relook.adapters.forges.tokens import list_tokens
from relook.adapters.providers.registry import list_installed_agents
from relook.adapters.providers.remote import ProviderOffer
from relook.adapters.sandbox.backends import select_backend
from relook.application.client_context import ClientContext
from relook.application.options import AbsolutePath, PositiveCount
from relook.application.settings import UserConfig, load_user_config
from relook.engine.errors import InvalidRequestError
from relook.engine.values import Value
lazy from relook.adapters.cluster.host import daemon

DEFAULT_SLOT_COUNT = 4


class HostOptions(Value):
    """Each is named after its flag of `relook worker`."""

    # Slot counts by provider. None offers every configured or installed provider that is ready.
    providers: dict[str, PositiveCount] | None = None
    checks: Annotated[StrictInt, Field(ge=0)] = 0
    name: str | None = None
    directory: AbsolutePath | None = None
    allow_unconfined: StrictBool = False
    cache_gib: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 20


def run_worker(
    context: ClientContext, settings: ClusterSettings, options: HostOptions, drain_event: Event
) -> None:
    """Run the cluster's attempts until `drain_event` is set and the running ones have ended."""
    user_config = load_user_config(context.config_path)
    slot_counts: list[tuple[ProviderOffer | None, int]] = [
        *_create_offers(context, user_config, options)
    ]
    if options.checks:
        if not options.allow_unconfined:
            select_backend(user_config.sandbox.backend)
        slot_counts.append((None, options.checks))
    if not slot_counts:
        raise InvalidRequestError(
            "this host has nothing to offer; give --provider NAME or --checks N",
            code="host-offers-nothing",
        )
    # With the cluster's secrets, a worker could read every run and submit work to every host.
    tokens = list_tokens(user_config.forges) | list_cluster_secrets(settings)
    policy = HostPolicy(
        user_config.providers, user_config.sandbox, options.allow_unconfined, tokens
    )
    directory = HostDirectory(options.directory or context.state_directory.path / "host")
    with directory.acquire_lock():
        config = daemon.HostConfig(
            name=directory.load_name(options.name),
            directory=directory,
            settings=settings,
            policy=policy,
            slot_counts=slot_counts,
            max_cache_bytes=int(options.cache_gib * 2**30),
            send_note=context.send_note,
        )
        daemon.run_host(config, drain_event)


def _create_offers(
    context: ClientContext, user_config: UserConfig, options: HostOptions
) -> list[tuple[ProviderOffer, int]]:
    configured, sandbox = user_config.providers, user_config.sandbox
    if options.providers is not None:
        return [
            (create_offer(name, configured, sandbox), count)
            for name, count in options.providers.items()
        ]
    offers = []
    for name in dict.fromkeys([*configured, *list_installed_agents(configured)]):
        try:
            offers.append((create_offer(name, configured, sandbox), DEFAULT_SLOT_COUNT))
        except InvalidRequestError as error:
            context.send_warning(error)
    return offers
