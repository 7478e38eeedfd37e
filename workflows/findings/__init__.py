"""The finding model, with its location, identity, evidence and tracking."""
