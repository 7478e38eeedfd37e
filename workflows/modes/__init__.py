"""One package for each review procedure. No mode imports another."""
