"""Graphs, the driver, budgets and the store. It knows nothing of reviews, git or any CLI."""
