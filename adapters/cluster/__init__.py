"""Runs attempts on other machines: Temporal delivers them, and an object store has their files."""
