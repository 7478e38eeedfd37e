"""Turns a JSON report into the comments of a pull request. Nothing here does any I/O."""
