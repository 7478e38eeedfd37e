"""Finds and loads the modes and providers that distributions register as entry points."""
