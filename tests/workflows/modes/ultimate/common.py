"""Sets up a project in which `relook ultimate` runs with scripted agents."""

import textwrap
from pathlib import Path

from tests.workflows.modes.ultimate import replies

ULTIMATE = ("ultimate", "Add a greeting", "--author", "alpha", "--reviewer", "beta")
ULTIMATE_WITH_CHECK = (*ULTIMATE, "--check", replies.CHECK)
# The scripted agent calls the function that has the name of its task type.
DEFAULT_HANDLERS = """
frame = make_frame_reply
plan = make_plan_reply
audit = make_audit_reply
adjudicate = make_adjudicate_reply
pride = make_pride_reply
review = make_review_reply

def implement(task):
    write_text("greet.py", "def greet():\\n    return 'hello'\\n")
    return make_implement_reply(task)
"""


def set_up_project(project, script="", files=None):
    """Commit `files`, and install `script`, whose functions replace the default handlers."""
    project.commit_files({"README.md": "A project.\n", **(files or {})})
    reply_builders = Path(replies.__file__).read_text()
    project.write_script("\n".join([reply_builders, DEFAULT_HANDLERS, textwrap.dedent(script)]))


def list_call_labels(project):
    """Return the task type and provider of each call, as in "audit:beta"."""
    return [f"{call['role']}:{call['name']}" for call in project.list_calls()]


def read_run_file(project, name):
    return Path(project.get_status()["rundir"], name).read_text()
