"""Providers: the programs that perform a role's tasks, each defined in one module."""
