"""Every run that a release stored opens, renders and continues in every later release."""

import json

import pytest

from tests.stored.archive import (
    extract_archive,
    get_archive_id,
    list_archives,
    read_expected,
    read_result,
)
from tests.stored.comparison import list_differences, list_report_differences
from tests.stored.generation import detect_revision
from tests.stored.scenarios import SCENARIOS
from tests.stored.steps import RUN, run_steps

OPEN_STATUSES = ("open", "parked", "referred", "established")

for_each_archive = pytest.mark.parametrize("archive", list_archives(), ids=get_archive_id)


def render_report(project, report_format):
    return project.run_relook("report", RUN, "--format", report_format, expect=0).stdout


@pytest.mark.slow
def test_archives_cover_every_scenario_when_revision_is_current():
    revision = detect_revision()
    expected_ids = {f"{revision}/{name}" for name in SCENARIOS}
    missing_ids = expected_ids - set(map(get_archive_id, list_archives()))
    assert not missing_ids, "run `python -m tests.stored` to write these archives"


@for_each_archive
def test_json_report_matches_stored_report(project, archive):
    extract_archive(archive, project)
    assert list_report_differences(project.get_report(RUN), read_expected(archive)["report"]) == []


@pytest.mark.slow
@for_each_archive
def test_report_renders_findings_in_every_format(project, archive):
    extract_archive(archive, project)
    expected = read_expected(archive)["report"]
    paths = {finding["file"] for finding in expected["findings"]}
    for report_format in ("md", "html"):
        text = render_report(project, report_format).replace("\\", "")
        assert [part for part in (expected["id"], *paths) if part not in text] == []
    (sarif_run,) = json.loads(render_report(project, "sarif"))["runs"]
    results = sarif_run["results"]
    locations = [result["locations"][0]["physicalLocation"] for result in results]
    sarif_paths = {location["artifactLocation"]["uri"] for location in locations}
    open_findings = [f for f in expected["findings"] if f["status"] in OPEN_STATUSES]
    assert {finding["file"] for finding in open_findings} <= sarif_paths
    # The findings in a gate's JSON report have no `fingerprint`.
    assert {f["fingerprint"] for f in open_findings if "fingerprint" in f} <= {
        fingerprint for result in results for fingerprint in result["partialFingerprints"].values()
    }


@pytest.mark.slow
@for_each_archive
def test_continuation_reaches_stored_result_without_repeating_calls(project, archive):
    extract_archive(archive, project)
    continuation = read_expected(archive)["continuation"]
    run_steps(project, continuation["steps"])
    result = read_result(project)
    if archive.parent.name == "0001":  # That release had no judge, so its call is no repeat.
        result = omit_calls(result, "judge-edits")
    assert list_differences(result, continuation["result"]) == []


def omit_calls(result, role):
    roles = [name for name in result["called_roles"] if name != role]
    call_count = result["call_count"] - result["called_roles"].count(role)
    return result | {"called_roles": roles, "new_call_count": len(roles), "call_count": call_count}


def test_list_differences_reports_changed_and_missing_values_but_not_added_keys():
    expected = {"same": 1, "changed": [{"value": 1}], "removed": 1, "shorter": [1]}
    actual = {"same": 1, "changed": [{"value": 2}], "added": 1, "shorter": []}
    assert list_differences(actual, expected) == [
        "$.removed is missing",
        "$.changed[0].value is 2, expected 1",
        "$.shorter is [], expected [1]",
    ]
