"""Pins the cases of `relook eval` in a workspace."""
