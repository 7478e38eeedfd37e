"""Reviews pull requests, and posts reports on them."""
