"""The daemon of `relook worker`, which runs a cluster's attempts with the local executor."""
