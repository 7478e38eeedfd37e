"""The command line. It parses arguments, calls `relook.Client`, and prints the results.

Signal handlers, prompts and terminal output exist only in this package.
"""
