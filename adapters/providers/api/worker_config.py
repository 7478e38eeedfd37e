"""What the driver passes to an API worker, besides the variables of the worker protocol."""

from pathlib import Path
from typing import Literal

from relook.adapters.providers.base import Access
from relook.adapters.providers.settings import ApiName, Price
from relook.engine.values import Value

type Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

# Secrets are passed only in variables, since the config is a file in the run directory.
KEY_VARIABLE = "RELOOK_API_KEY"
SHELL_VARIABLE_PREFIX = "RELOOK_SHELL_"  # Followed by the name of a variable that commands get.


class WorkerConfig(Value):
    api: ApiName
    base_url: str
    vendor: str | None
    model: str
    effort: Effort | None
    max_output_tokens: int | None
    has_tools: bool
    checks_truncation: bool
    price: Price | None
    idle_timeout_seconds: float
    access: Access
    max_cost_usd: float | None  # It makes no further request once it has spent this.
    shell_argv: tuple[str, ...] | None  # See `ProviderRequest.shell_command`.
    passed_names: tuple[str, ...]  # Patterns for the variables to redact from commands' output.
    transcript_directory: Path
    is_continued: bool
