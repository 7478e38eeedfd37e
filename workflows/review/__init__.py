"""The review pipeline: scope, partition, review, verify and coverage."""
