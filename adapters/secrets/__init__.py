"""Detects credentials in files and output, offline, and replaces them with markers."""
