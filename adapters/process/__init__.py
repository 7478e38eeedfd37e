"""Launching and supervising worker processes, which outlive the driver."""
