"""Provider scripts whose workers write some output, and then block until the signal `go`."""

BLOCKING_FIXER = """
def fix(task):
    print("thinking", file=sys.stderr, flush=True)
    wait_for_signal("go")
    return repair_bugs(task)
"""
BLOCKING_REVIEWER = """
def review(task):
    print("first output", flush=True)
    wait_for_signal("go")
    return find_bugs(task)
"""
