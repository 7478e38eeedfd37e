"""The parts that every mode is built from."""
