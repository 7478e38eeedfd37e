"""The provider that reviews and fixes Python by static analysis, without a model or an account."""

import sys
from dataclasses import replace
from typing import override

from relook.adapters.process.attempt_directory import AttemptDirectory
from relook.adapters.providers.base import Access, Preflight, ProviderOutput
from relook.adapters.providers.command import CommandProvider
from relook.adapters.providers.settings import ProviderSettings
from relook.engine.errors import InvalidRequestError
from relook.engine.ports import ProcessExit
from relook.engine.usage import Usage
from relook.engine.values import replace_fields

# -P and -E prevent a module of the reviewed repository from shadowing one that the worker imports.
WORKER_ARGV = (sys.executable, "-P", "-E", "-m", "relook.adapters.providers.ruff_worker")
ZERO_USAGE = Usage(input_tokens=0, cached_tokens=0, output_tokens=0, cost_usd=0)


class RuffProvider(CommandProvider):
    confines_readers = True
    is_agent = False

    def __init__(self, name: str, settings: ProviderSettings) -> None:
        if settings.model or settings.args:
            raise InvalidRequestError(
                f"{name} is static analysis and takes no model or `args`; remove them",
                code="invalid-provider-settings",
            )
        super().__init__(name, replace_fields(settings, command=WORKER_ARGV))

    @override
    def parse_output(
        self, directory: AttemptDirectory, process_exit: ProcessExit | None
    ) -> ProviderOutput:
        return replace(super().parse_output(directory, process_exit), usage=ZERO_USAGE)

    @override
    def run_preflight(self, access: Access, unconfined: bool) -> Preflight:
        return Preflight(notes=[f"{self.name}: static analysis of Python files, not a model"])

    @override
    def has_shell(self, access: Access, unconfined: bool) -> bool:
        return False

    @override
    def get_skip_reason(self, path: str) -> str | None:
        return None if path.endswith((".py", ".pyi", ".pyw")) else "ruff reads only Python"
