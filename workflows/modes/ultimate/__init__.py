"""The `ultimate` mode: one model plans and builds a task, and another audits and reviews it."""
