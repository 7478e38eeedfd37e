"""Git operations: pin the review target, manage a run's private repository, and apply results."""
