"""The `loop` mode: builds, verifies and reviews until the evals pass or a stopping rule applies."""
