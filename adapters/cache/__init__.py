"""The on-disk store of the review cache."""
