"""A worker program whose replies come from a Python script instead of a model.

Usage: `python -I -S scripted_provider.py AGENT_DIRECTORY PROVIDER_NAME`, as the `command` of a
provider. `ScriptController` builds that command line and creates the directory.

Each call executes `AGENT_DIRECTORY/script.py` in this module's namespace. It then calls the
function that is named after the role, with hyphens as underscores, and passes it the task:

    def review(task):
        if get_call_number() == 1:
            sys.exit(1)
        return {"examined": task["files"], "findings": [make_finding("add.py", 2)]}

The function returns the reply as a dict, a string to print verbatim, or None to print nothing.
With an empty script, the provider finds, confirms and repairs each text in `REPAIRS_BY_BUG`.

A script can use every public name here, the modules `json`, `os`, `sys` and `time`, and these:

    AGENT_DIRECTORY  the directory of the script, the journal and the signals
    PROVIDER_NAME    the second argument, which distinguishes the providers that share a script
    ROLE             the role of this call
    TASK             the parsed task file
    PROMPT           the text from stdin

A test starts this program hundreds of times, so it imports only a few standard modules.
"""

import json
import os
import sys
import time
lazy from typing import Any

type JsonObject = dict[str, Any]

REPAIRS_BY_BUG = frozendict({"a - b": "a + b", "a / b": "a * b", "a or b": "a and b"})
SIGNAL_TIMEOUT_SECONDS = 100
SIGNAL_POLL_INTERVAL_SECONDS = 0.01


def read_text(path: str) -> str:
    """Return the content of `path`, with its line endings and any invalid UTF-8 preserved."""
    with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
        return file.read()


def write_text(path: str, text: str) -> None:
    """Write `text` to `path` as `read_text` would return it, and create missing directories."""
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        file.write(text)


def make_finding(file: str, line: int, **overrides: object) -> JsonObject:
    """Return a valid finding that quotes `line` (from 1) of `file`, with `overrides` as fields."""
    quote = read_text(file).split("\n")[line - 1].strip()
    return {
        "file": file,
        "line_start": line,
        "line_end": line,
        "quote": quote.encode(errors="replace").decode(),
        "severity": "major",
        "consequence": "The result is wrong",
        "failure": "Any two different numbers give the wrong result",
        "direction": "Use the right operator",
        "defect_class": "wrong-operator",
        "reproduction": None,
        **overrides,
    }


def find_bugs(task: JsonObject) -> JsonObject:
    """Return a review of the task's files, with a finding for each line that contains a bug."""
    findings = [
        make_finding(file, line_number)
        for file in task["files"]
        if os.path.exists(file)
        for line_number, line in enumerate(read_text(file).split("\n"), 1)
        if any(bug in line for bug in REPAIRS_BY_BUG)
    ]
    return {"examined": task["files"], "findings": findings}


def confirm_bugs(task: JsonObject) -> JsonObject:
    """Confirm each candidate that quotes a bug which its file contains, and refute the others."""
    verdicts = []
    for candidate in task["candidates"]:
        source = read_text(candidate["file"])
        is_real = any(bug in candidate["quote"] and bug in source for bug in REPAIRS_BY_BUG)
        status = "confirmed_by_reading" if is_real else "refuted"
        verdicts.append({"candidate": candidate["id"], "status": status})
    return {"verdicts": verdicts}


def repair_bugs(task: JsonObject) -> JsonObject:
    """Repair the bugs on the first line of each finding in the task, and return a fixer's reply."""
    for finding in task["findings"]:
        lines = read_text(finding["file"]).split("\n")
        index = finding["line_start"] - 1
        for bug, repair in REPAIRS_BY_BUG.items():
            lines[index] = lines[index].replace(bug, repair)
        write_text(finding["file"], "\n".join(lines))
    return {"summary": "Corrected the operator."}


def judge_edits(task: JsonObject) -> JsonObject:
    """Call every edit of a test a weakening, so that it is referred to the user."""
    return {"judgements": [{"file": path, "weakens": True} for path in task["test_diffs"]]}


# The default function of each role.
review = read = find_bugs
verify = confirm_bugs
fix = repair_bugs


def get_call_number() -> int:
    """Return 1 in the first call of this role by any provider, 2 in the second, and so on."""
    *lines, _incomplete_line = read_text(f"{AGENT_DIRECTORY}/journal").split("\n")
    pids = [
        entry["pid"]
        for entry in map(json.loads, lines)
        if entry["role"] == ROLE and entry["event"] == "started"
    ]
    return pids.index(os.getpid()) + 1


def send_signal(name: str) -> None:
    """Set the signal `name` for the test and for other workers. It is a file, and stays set."""
    write_text(f"{AGENT_DIRECTORY}/signals/{name}", "")


def wait_for_signal(name: str) -> None:
    """Block until the signal `name` is set. Exits with code 1 after `SIGNAL_TIMEOUT_SECONDS`."""
    deadline = time.monotonic() + SIGNAL_TIMEOUT_SECONDS
    while not os.path.exists(f"{AGENT_DIRECTORY}/signals/{name}"):
        if time.monotonic() >= deadline:
            sys.exit(f"the signal {name!r} was not sent within {SIGNAL_TIMEOUT_SECONDS} s")
        time.sleep(SIGNAL_POLL_INTERVAL_SECONDS)


def report_usage(**fields: object) -> None:
    """Write `fields`, such as `input_tokens` and `cost_usd`, to the call's usage file."""
    write_text(os.environ["RELOOK_USAGE"], json.dumps(fields))


def append_journal_entry(event: str, **fields: object) -> None:
    """Append one JSON line to the journal, in one write so that concurrent workers can share it."""
    entry = {
        "event": event,
        "role": ROLE,
        "name": PROVIDER_NAME,
        "pid": os.getpid(),
        "at": time.time(),
        **fields,
    }
    with open(f"{AGENT_DIRECTORY}/journal", "ab", buffering=0) as journal:
        journal.write(json.dumps(entry).encode() + b"\n")


def _handle_call() -> None:
    relook_variables = {name: value for name, value in os.environ.items() if "RELOOK" in name}
    append_journal_entry("started", task=TASK, prompt=PROMPT, cwd=os.getcwd(), env=relook_variables)
    exec(compile(read_text(f"{AGENT_DIRECTORY}/script.py"), "script.py", "exec"), globals())
    reply = globals()[ROLE.replace("-", "_")](TASK)
    if reply is not None:
        print(reply if isinstance(reply, str) else json.dumps({"blocked": None, **reply}))
    append_journal_entry("ended")


if __name__ == "__main__":
    AGENT_DIRECTORY, PROVIDER_NAME = sys.argv[1:3]
    ROLE = os.environ["RELOOK_ROLE"]
    TASK = json.loads(read_text(os.environ["RELOOK_TASK"]))
    PROMPT = sys.stdin.buffer.read().decode()
    _handle_call()
