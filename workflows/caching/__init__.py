"""Reuses the results of earlier calls, one file or finding at a time, while their inputs hold."""
