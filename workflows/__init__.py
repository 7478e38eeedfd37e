"""The review workflows: one package for each mode, and the packages that the modes share."""
