"""Confines checks and `setup`, which run code that the change or a model may have written."""
