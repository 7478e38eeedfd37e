"""The command, sources, scripts and input files that tests of `relook panel` share."""

import json
import textwrap

PANEL = ("panel", "--slots", "alpha,beta", "--go")

ADD = "def add(a, b):\n    return a - b\n"  # The scripted readers report its second line.
SOUND = "def identity(a):\n    return a\n"

# The task types that only a panel has. Each reader words its findings differently.
PANEL_SCRIPT = """
def read(task):
    reply = find_bugs(task)
    for finding in reply["findings"]:
        finding["failure"] += f", seen {task['lens']}"
    return reply

def find_runnable_bugs(task):
    reply = find_bugs(task)
    for finding in reply["findings"]:
        argv = ["python3", finding["file"]]
        finding["reproduction"] = {"argv": argv, "cwd": ".", "expect": "fails"}
    return reply

def probe(task):
    claim = {"answer": "yes", "evidence": {"argv": ["make"], "exit_status": 0}}
    return {"build": claim, "tests": claim}

def cluster(task):
    ids_by_location = {}
    for candidate in task["candidates"]:
        location = (candidate["file"], candidate["line_start"])
        ids_by_location.setdefault(location, []).append(candidate["id"])
    return {"clusters": [{"members": members} for members in ids_by_location.values()]}

def write_up(task):
    text = {"tier": "operators", "what_goes_wrong": "It is the wrong one.", "fix": "Swap it."}
    return {"defects": [{"defect": defect["id"], **text} for defect in task["defects"]]}

def find_gaps(task):
    return {"examined": task["files"], "findings": []}
"""


def write_panel_script(project, overrides=""):
    """Set every provider's script to `PANEL_SCRIPT`, followed by the source `overrides`."""
    project.write_script(PANEL_SCRIPT + textwrap.dedent(overrides))


def create_large_files(file_count, source=SOUND):
    """Return files that start with `source`, and are too large for two to share a partition."""
    return {f"part{index}.py": source + "# filler\n" * 1200 for index in range(file_count)}


def write_job(project, **overrides):
    """Write a job.json with `overrides`, and return its path."""
    spec = {
        "problem": "Find wrong operators.",
        "root": str(project.root),
        "exclude": [],
        "partition": "file",
        "lenses": ["one way", "another"],
    }
    path = project.directory / "job.json"
    path.write_text(json.dumps(spec | overrides))
    return path


def write_adapter(directory, top_level_key="slots", launch=None, **slot_overrides):
    """Write an adapter.json, and return its path.

    `launch` overrides keys of every launch mode, and `slot_overrides` those of slot A.
    """
    mode = {"command": ["agent", "⟪prompt⟫"], "permission": "trust me"} | (launch or {})
    slot = {"model": "m", "adapter": "Mine", "read_only": mode, "write_capable": mode}
    slots = {"A": slot | {"runtime": "one"} | slot_overrides, "B": slot | {"runtime": "two"}}
    path = directory / "adapter.json"
    path.write_text(json.dumps({top_level_key: slots}))
    return str(path)


def list_defects(project, *run_arguments):
    """Return the file, first line and status of each finding in the report."""
    findings = project.get_report(*run_arguments)["findings"]
    return [(finding["file"], finding["line_start"], finding["status"]) for finding in findings]
