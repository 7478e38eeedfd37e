"""Assembles a conversation from the worker's inputs, and reports how it ends."""

import asyncio
import json
import os
import sys
import time
from pathlib import Path

from relook.adapters.providers.api.worker_config import KEY_VARIABLE, WorkerConfig
from relook.adapters.providers.api_worker.client import ModelClient
from relook.adapters.providers.api_worker.conversation import ModelConversation
from relook.adapters.providers.api_worker.events import write_event
from relook.adapters.providers.api_worker.prompts import TaskPrompt
from relook.adapters.providers.api_worker.shell import Shell
from relook.adapters.providers.api_worker.tools import Toolbox
from relook.adapters.providers.api_worker.tree import WorkingTree
from relook.adapters.secrets.variables import MIN_VALUE_LENGTH
from relook.engine.failures import Failure


def run_worker(config_path: Path) -> None:
    """Run the task in the current directory, and end with a `reply` event or an `error` event."""
    config = WorkerConfig.model_validate_json(config_path.read_bytes())
    key = os.environ.pop(KEY_VARIABLE, "")
    try:
        write_event("reply", text=asyncio.run(_run_conversation(config, key)))
    except Failure as failure:
        # A server's error message may quote the key.
        is_secret = len(key) >= MIN_VALUE_LENGTH
        message = failure.detail.replace(key, "[API key]") if is_secret else failure.detail
        retry_after = failure.retry_at and max(0.0, failure.retry_at - time.time())
        write_event("error", kind=failure.kind, message=message, retry_after=retry_after)


async def _run_conversation(config: WorkerConfig, key: str) -> str:
    tree = WorkingTree(Path.cwd())
    prompt = TaskPrompt(
        text=sys.stdin.buffer.read().decode(errors="replace"),
        task=json.loads(Path(os.environ["RELOOK_TASK"]).read_bytes()),
        schema=Path(os.environ["RELOOK_SCHEMA"]).read_text(encoding="utf-8"),
        tree=tree,
    )
    shell = None
    if config.shell_argv:
        shell = Shell(config.shell_argv, tree.root, config.passed_names, key)
    toolbox = Toolbox(tree, config.access, shell)
    async with ModelClient(config, key, toolbox.list_definitions(), prompt.schema) as client:
        return await ModelConversation(config, client, toolbox, prompt).run_turns()
