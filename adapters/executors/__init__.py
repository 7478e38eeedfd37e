"""Executors, which turn the plain data of an attempt request into a response."""
