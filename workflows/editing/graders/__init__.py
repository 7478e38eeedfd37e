"""Finds the scripts, test helpers and test data that decide whether a check passes."""
