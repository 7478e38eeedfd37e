"""The worker of the `ruff` provider. It implements the worker protocol."""
