"""Converts the JSON of a run from format 0001 to format 0002, with one module for each mode.

It works on plain JSON and imports no model class, since those keep changing.
"""
