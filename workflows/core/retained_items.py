"""Keeps the list items of a job's rejected replies, which its retry may not repeat."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

from relook.workflows.core.context import AnyContext


class RetainedItems:
    """The unvalidated items of the rejected replies to the task that `task_identity` describes."""

    def __init__(self, context: AnyContext, task_identity: str) -> None:
        self._context = context
        digest = hashlib.sha256(task_identity.encode()).hexdigest()[:16]
        self._file_name = f"retained-{digest}.json"

    def read_items(self) -> dict[str, list[Any]]:
        """Return the items by reply key."""
        content = self._context.read_shared_value(self._file_name)
        items_by_key: dict[str, list[Any]] = json.loads(content or "{}")
        return items_by_key

    def add_items(self, raw_reply: Mapping[str, Any], keys: Iterable[str]) -> None:
        """Durably add the items that `raw_reply` has under `keys`. A repeat changes nothing."""
        items_by_key = self.read_items()
        for key in keys:
            if isinstance(items := raw_reply.get(key), list) and items:
                earlier_items = items_by_key.setdefault(key, [])
                earlier_items += [item for item in items if item not in earlier_items]
        if items_by_key:
            self._context.write_shared_value(self._file_name, json.dumps(items_by_key).encode())
