"""Finds the definitions and references in source files, and indexes them by blob id."""
