"""Compares what the current code reports with what an earlier release reported."""

import math
import re

# Paths of the extracted copy. Every other path and time in a report is read from the store.
PATH_KEYS = ("rundir", "drain_file")
PROSE_KEYS = ("summary",)  # Each release words these anew from the stored data.
# A phrase in the `notes` of an `ultimate` report: as format 0001 stored it, and its current form.
REWORDED_NOTE_PHRASE = ("did not come back", "returned no result")
# The same for the `evidence` of a stage in a `loop` report.
REWORDED_STAGE_PHRASE = ("approved by a person", "approved by the user")


def list_differences(actual, expected, location="$"):
    """List where `actual` differs from `expected`. Additional keys in `actual` are allowed."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        differences = [f"{location}.{key} is missing" for key in expected if key not in actual]
        for key in filter(actual.__contains__, expected):
            differences += list_differences(actual[key], expected[key], f"{location}.{key}")
        return differences
    if isinstance(expected, list) and isinstance(actual, list) and len(actual) == len(expected):
        return [
            difference
            for index, pair in enumerate(zip(actual, expected, strict=True))
            for difference in list_differences(*pair, f"{location}[{index}]")
        ]
    is_equal = actual == expected
    if isinstance(expected, float) and isinstance(actual, float):
        # SQLite's JSON functions print 15 or 17 digits, depending on its version.
        is_equal = math.isclose(actual, expected, rel_tol=1e-13)
    return [] if is_equal else [f"{location} is {actual!r}, expected {expected!r}"]


def _update_reader_wording(reason):
    """Convert a panel's reason for an unreviewed file from the wording of format 0001."""
    reason = re.sub(r": it failed \((.*?)\)(?=; reader |$)", r": its review failed: \1", reason)
    return reason.replace(": it has not finished", ": its review has not finished")


def list_report_differences(actual, expected):
    comparable = {key: expected[key] for key in expected.keys() - {*PATH_KEYS, *PROSE_KEYS}}
    if expected["mode"] == "ultimate":
        comparable["notes"] = [note.replace(*REWORDED_NOTE_PHRASE) for note in expected["notes"]]
    if expected["mode"] == "loop":
        comparable["stages"] = [
            stage | {"evidence": stage["evidence"].replace(*REWORDED_STAGE_PHRASE)}
            for stage in expected["stages"]
        ]
    if expected["mode"] == "panel":
        unread = expected["unread"].items()
        comparable["unread"] = {path: _update_reader_wording(reason) for path, reason in unread}
    differences = list_differences(actual, comparable)
    # The keys of these objects are file paths, so an additional key is a difference.
    for key in ("unread", "skipped"):
        if additional_paths := actual.get(key, {}).keys() - expected[key].keys():
            differences.append(f"$.{key} also has {sorted(additional_paths)}")
    return differences
