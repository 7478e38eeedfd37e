"""Adapters for external systems: processes, agent CLIs, git and check commands."""
