"""The calls to the Temporal service that drivers and hosts share."""

import asyncio
import json
import logging
import os
import re
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import cache, partial
from pathlib import Path
from typing import Self

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import (
    DescribeNamespaceRequest,
    DescribeTaskQueueRequest,
    DescribeTaskQueueResponse,
)
from temporalio.client import ActivityFailureError, ActivityHandle, Client
from temporalio.common import ActivityIDConflictPolicy, ActivityIDReusePolicy, RetryPolicy
from temporalio.exceptions import ActivityAlreadyStartedError
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode, TLSConfig
from tenacity import AsyncRetrying, retry_if_exception, stop_after_delay, wait_random_exponential

from relook.adapters.cluster.messages import (
    DESCRIBE_ACTIVITY,
    HostStatus,
    get_host_queue,
    get_relook_version,
)
from relook.adapters.cluster.settings import ClusterSettings
from relook.engine.errors import InfrastructureError

MIN_OUTAGE_TIMEOUT_SECONDS = 60.0
MAX_DESCRIBE_TIMEOUT_SECONDS = 15.0
# Temporal requires a limit. The host's supervisor enforces the attempt's own timeout.
MAX_ACTIVITY_DURATION = timedelta(days=30)
# With retries, Temporal would give a paid call to another host while its first process lives.
NO_RETRIES = RetryPolicy(maximum_attempts=1)
_TRANSIENT_STATUSES = frozenset(
    {
        RPCStatusCode.CANCELLED,
        RPCStatusCode.DEADLINE_EXCEEDED,
        RPCStatusCode.INTERNAL,
        RPCStatusCode.RESOURCE_EXHAUSTED,
        RPCStatusCode.UNAVAILABLE,
        RPCStatusCode.UNKNOWN,
    }
)
# These describe the state of one activity, so the caller handles them.
_STATE_STATUSES = (RPCStatusCode.NOT_FOUND, RPCStatusCode.FAILED_PRECONDITION)
_SYSTEM_ERROR = re.compile(r'message: "([^"]+)"')  # In the SDK's dump of Rust structures.


class TemporalService:
    def __init__(self, client: Client, settings: ClusterSettings) -> None:
        self.client = client
        self.settings = settings

    @classmethod
    async def connect_client(cls, settings: ClusterSettings, identity: str | None = None) -> Self:
        """Raise `InfrastructureError` unless the namespace exists and has standalone activities."""
        tls = _load_tls_config(settings) if settings.requires_tls() else False
        try:
            client = await Client.connect(
                settings.address,
                namespace=settings.namespace,
                api_key=os.environ.get(settings.api_key_env) or None,
                tls=tls,
                identity=identity,
                runtime=_create_runtime(),
            )
            request = DescribeNamespaceRequest(namespace=settings.namespace)
            description = await client.workflow_service.describe_namespace(request)
        except (RuntimeError, ValueError, RPCError) as error:
            raise _make_service_error(settings, error) from error
        if not description.namespace_info.capabilities.standalone_activities:
            raise InfrastructureError(
                f"the namespace {settings.namespace} at {settings.address} has no standalone"
                " activities; upgrade Temporal to 1.32, or set activity.enableStandalone in 1.31",
                code="cluster-unsupported-server",
            )
        return cls(client, settings)

    async def retry_call[ResultT](self, call: Callable[[], Awaitable[ResultT]]) -> ResultT:
        """Repeat the short, idempotent `call` during an outage, then raise `InfrastructureError`.

        Raises `RPCError` if the activity does not exist, or its state does not allow the call.
        """
        timeout_seconds = max(self.settings.adoption_grace, MIN_OUTAGE_TIMEOUT_SECONDS)
        attempts = AsyncRetrying(
            retry=retry_if_exception(is_transient_error),
            wait=wait_random_exponential(0.2, max=2),
            stop=stop_after_delay(timeout_seconds),
            reraise=True,
        )
        try:
            async for attempt in attempts:
                with attempt:
                    result = await call()
        except RPCError as error:
            if error.status in _STATE_STATUSES:
                raise
            raise _make_service_error(self.settings, error) from error
        return result

    async def ensure_activity(
        self, name: str, argument: str, *, activity_id: str, queue: str, timeout_seconds: float
    ) -> ActivityHandle[str]:
        """Start the activity unless `activity_id` exists, and return its handle.

        It fails if no host takes it from `queue` within `timeout_seconds`.
        """
        start_activity = partial(
            self.client.start_activity,
            name,
            argument,
            id=activity_id,
            task_queue=queue,
            id_conflict_policy=ActivityIDConflictPolicy.USE_EXISTING,
            id_reuse_policy=ActivityIDReusePolicy.REJECT_DUPLICATE,
            retry_policy=NO_RETRIES,
            schedule_to_start_timeout=timedelta(seconds=timeout_seconds),
            start_to_close_timeout=MAX_ACTIVITY_DURATION,
            heartbeat_timeout=timedelta(seconds=self.settings.heartbeat_timeout),
        )
        try:
            return await self.retry_call(start_activity)
        except ActivityAlreadyStartedError:  # `USE_EXISTING` covers only an open activity.
            return self.client.get_activity_handle(activity_id)

    async def describe_queue(self, queue: str) -> DescribeTaskQueueResponse:
        request = DescribeTaskQueueRequest(
            namespace=self.settings.namespace,
            task_queue=TaskQueue(name=queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
            report_stats=True,
        )
        return await self.retry_call(
            partial(self.client.workflow_service.describe_task_queue, request)
        )

    async def describe_hosts(self, names: list[str]) -> list[HostStatus]:
        """Return the status of each host in `names` that answers."""
        statuses = await asyncio.gather(*map(self._describe_host, sorted(names)))
        return [status for status in statuses if status]

    async def _describe_host(self, name: str) -> HostStatus | None:
        queue = get_host_queue(name)
        if not (await self.describe_queue(queue)).pollers:  # This spares the timeout.
            return None
        handle = await self.ensure_activity(
            DESCRIBE_ACTIVITY,
            "",
            activity_id=f"describe/{name}/{os.urandom(8).hex()}",
            queue=queue,
            timeout_seconds=min(self.settings.heartbeat_timeout, MAX_DESCRIBE_TIMEOUT_SECONDS),
        )
        try:
            fields = json.loads(await self.retry_call(handle.result))
        except ActivityFailureError:
            return None
        if fields["version"] != get_relook_version():
            return HostStatus(name=name, version=fields["version"])
        return HostStatus.model_validate(fields)


def is_transient_error(error: BaseException) -> bool:
    return isinstance(error, RPCError) and error.status in _TRANSIENT_STATUSES


def _make_service_error(settings: ClusterSettings, error: Exception) -> InfrastructureError:
    match = _SYSTEM_ERROR.search(str(error))
    return InfrastructureError(
        f"cannot use the namespace {settings.namespace} of the Temporal service at"
        f" {settings.address}: {match[1] if match else error}",
        code="cluster-unreachable",
    )


def _load_tls_config(settings: ClusterSettings) -> TLSConfig:
    def read_file(path: str | None) -> bytes | None:
        return Path(path).expanduser().read_bytes() if path else None

    return TLSConfig(
        server_root_ca_cert=read_file(settings.tls_ca_file),
        client_cert=read_file(settings.tls_certificate_file),
        client_private_key=read_file(settings.tls_key_file),
    )


@cache
def _create_runtime() -> Runtime:
    """Forward the SDK's log to `logging`. By default it goes to stdout, and corrupts JSON."""
    logger = logging.getLogger("temporalio")
    logger.addHandler(logging.NullHandler())
    log_config = LoggingConfig(LoggingConfig.default.filter, LogForwardingConfig(logger))
    return Runtime(telemetry=TelemetryConfig(logging=log_config), worker_heartbeat_interval=None)
