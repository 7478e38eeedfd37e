"""Tracks the bugs of successive usability tests."""

from relook.workflows.modes.loop.bugs import Bug, track_bugs


def test_track_bugs_keeps_ids_when_bugs_are_fixed_and_reopened():
    tracked_bugs = []
    for names, expected_statuses in [
        (["Crash", "No usage"], {"B1": "open", "B2": "open"}),
        (["no  usage", "Hang"], {"B1": "fixed", "B2": "open", "B3": "open"}),
        (["Crash", "Crash"], {"B1": "open", "B2": "fixed", "B3": "fixed", "B4": "open"}),
    ]:
        bugs = [Bug(name=name, steps="", expected="", actual="") for name in names]
        tracked_bugs = track_bugs(tracked_bugs, bugs)
        items = [tracked.to_report_item() for tracked in tracked_bugs]
        assert {item["id"]: item["status"] for item in items} == expected_statuses
        assert [item["name"] for item in items if item["status"] == "open"] == names
