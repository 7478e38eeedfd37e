"""The `fix` mode reviews a change, fixes the verified findings, and repeats until it is clean."""
