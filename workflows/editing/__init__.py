"""The editing pipeline: edit, commit, check and publish."""
