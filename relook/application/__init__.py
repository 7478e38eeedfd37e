"""The Python API, on which the command line is built. Start with `client` and `run_handle`.

Nothing here prints, prompts, installs a signal handler, or changes the working directory or the
environment of the process. `relook status` imports this package, so slow imports are lazy.
"""
