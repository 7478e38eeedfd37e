"""The `eval` mode measures reviewers against known defects."""
