"""The `review` mode reviews a change and verifies the findings. It edits nothing."""
