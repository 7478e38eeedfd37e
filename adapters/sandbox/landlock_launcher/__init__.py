"""A program that confines a command with Landlock and seccomp.

It starts once for each check, so it imports only the standard library.
"""
