"""Build check commands, and an environment in which they test the candidate, not the original."""
