"""The graph and the report, with seeded results in place of workers."""

import random
from itertools import batched

import pytest

from relook.engine.failures import Failure, Kind
from relook.engine.scheduler import QueuedJob, Scheduler
from relook.testing.simulator import open_test_run, simulate_run
from relook.workflows.findings.verdicts import Verdict
from relook.workflows.modes.panel.clustering import CLUSTER_BATCH_SIZE, Cluster, ClusterCandidates
from relook.workflows.modes.panel.config import SLOT_A, SLOTS
from relook.workflows.modes.panel.descriptions import (
    DESCRIPTION_BATCH_SIZE,
    DefectDescription,
    DescribeDefects,
)
from relook.workflows.modes.panel.graph import GRAPH
from relook.workflows.modes.panel.mode import MODE
from relook.workflows.modes.panel.planning import ComputeScope
from relook.workflows.modes.panel.probe import Capabilities, Probe
from relook.workflows.modes.panel.report import describe_rung
from relook.workflows.modes.panel.results import SWEEP_JOB_TYPES, PanelResults
from relook.workflows.modes.panel.reviewer import FindDefects
from relook.workflows.modes.panel.verifier import Reproduce, Verify
from relook.workflows.review.verifier import VERIFY_BATCH_SIZE, VerificationResult
from tests.workflows.modes.panel.simulation import (
    make_config,
    make_finding,
    make_reader_result,
    make_scope,
)

SEVERITIES = ("blocker", "major", "minor", "nit")
CONFIRMED = Verdict(status="confirmed_by_reading")
VERDICTS = (
    CONFIRMED,
    Verdict(status="refuted"),
    Verdict(status="unresolved", unresolved_reason="needs_a_run"),
)


def make_workers(seed, max_finding_count=6, failure_rate=0.0):
    """Return a function whose result depends only on `seed` and on the job's unit."""

    def get_result(job):
        if isinstance(job, ComputeScope):
            return make_scope(4)
        rng = random.Random(f"{seed} {job.unit}")
        if rng.random() < failure_rate:
            return Failure(Kind.TIMEOUT, "too slow")
        match job:
            case FindDefects():
                count = rng.randint(0, max_finding_count)
                return make_reader_result(*(make_random_finding(job, rng) for _ in range(count)))
            case Verify():
                verdicts = {candidate.id: rng.choice(VERDICTS) for candidate in job.findings}
                return VerificationResult(verdicts=verdicts)
            case ClusterCandidates():
                ids = [candidate.id for candidate in job.candidates]
                return [Cluster(members=pair) for pair in batched(ids, 2, strict=False)]
            case DescribeDefects():
                return [
                    DefectDescription(defect=item.id, what_goes_wrong=item.source_location, fix="")
                    for item in job.defects
                ]
        return Capabilities()

    return get_result


def make_random_finding(job, rng):
    fields = {"severity": rng.choice(SEVERITIES), "failure": str(rng.randint(1, 9))}
    return make_finding(job.files[0], rng.randint(1, 30), rng.random() < 0.3, **fields)


def make_workers_that_crash(job_type):
    get_result = make_workers(0)
    return lambda job: Failure(Kind.CRASH, "") if isinstance(job, job_type) else get_result(job)


def build_report(run):
    return MODE.build_report(run, {})


@pytest.mark.parametrize("seed", range(6))
def test_report_is_independent_of_completion_order(tmp_path, seed):
    reports = []
    for index, select_job_key in enumerate([min, max, random.Random(seed).choice]):
        with open_test_run(tmp_path / str(index), GRAPH, make_config()) as run:
            simulate_run(run, make_workers(seed, failure_rate=0.1), select_job_key)
            reports.append(build_report(run))
    assert reports[0].findings
    assert reports[0] == reports[1] == reports[2]


@pytest.mark.parametrize("seed", range(3))
def test_graph_keeps_and_cross_verifies_every_finding_in_bounded_batches(tmp_path, seed):
    with open_test_run(tmp_path, GRAPH, make_config()) as run:
        simulate_run(run, make_workers(seed, max_finding_count=70, failure_rate=0.1))
        results = PanelResults(run)
        expected_ids = [
            f"{job.unit}#{number}"
            for job in results.list_jobs(FindDefects)
            if not isinstance(result := run.result(job), Failure)
            for number in range(1, len(result.findings) + 1)
        ]
        members = [member for defect in results.defects for member in defect.members]
        assert sorted(member.id for member in members) == sorted(expected_ids)
        assert all(member.verifier_slot not in (None, member.slot) for member in members)
        for job_type in (Verify, Reproduce):
            assert (
                max(len(job.findings) for job in results.list_jobs(job_type)) <= VERIFY_BATCH_SIZE
            )
        cluster_jobs = results.list_jobs(ClusterCandidates)
        assert max(len(job.candidates) for job in cluster_jobs) <= CLUSTER_BATCH_SIZE
        description_jobs = results.list_jobs(DescribeDefects)
        assert max(len(job.defects) for job in description_jobs) == DESCRIPTION_BATCH_SIZE
        for defect in results.defects:
            verdict_names = {member.verdict_name for member in defect.members}
            assert (defect.status == "established") == ("confirmed_by_reading" in verdict_names)
            assert (defect.status == "refuted") == (verdict_names == {"refuted"})


def test_reproduce_gets_only_candidates_that_need_a_run(tmp_path):
    with open_test_run(tmp_path, GRAPH, make_config()) as run:
        simulate_run(run, make_workers(0, max_finding_count=12))
        results = PanelResults(run)
        runnable_ids = {item.id for item in results.candidates if item.finding.reproduction}
        verdicts = {
            candidate_id: verdict
            for result in run.list_results(Verify, all_states=True)
            for candidate_id, verdict in result.verdicts.items()
        }
        requested_ids = {key for key, verdict in verdicts.items() if verdict.unresolved_reason}
        reproduced_ids = {item.id for job in results.list_jobs(Reproduce) for item in job.findings}
    assert runnable_ids
    assert requested_ids
    assert reproduced_ids == runnable_ids | requested_ids
    assert runnable_ids.isdisjoint(verdicts)


def test_reproduce_gets_every_candidate_when_its_slot_isolates_network(tmp_path):
    with open_test_run(tmp_path, GRAPH, make_config(isolated_slots=[SLOT_A])) as run:
        simulate_run(run, make_workers(0, max_finding_count=12))
        results = PanelResults(run)
        reproduced_ids = {item.id for job in results.list_jobs(Reproduce) for item in job.findings}
        candidates = [item for item in results.candidates if item.verifier_slot == SLOT_A]
        assert any(not item.finding.reproduction for item in candidates)
        assert {item.id for item in candidates} <= reproduced_ids
        assert SLOT_A not in {job.role_name for job in results.list_jobs(Verify)}


@pytest.mark.parametrize(
    ("fields", "expected_counts"),
    [
        ({}, [1, 0]),
        ({"isolated_slots": SLOTS}, [3, 3]),
        ({"isolated_slots": [SLOT_A]}, [3, 1]),
        ({"isolated_slots": SLOTS, "setup": "make"}, [3, 1]),
        ({"isolated_slots": SLOTS, "reproductions": 1}, [1, 0]),
        ({"reproductions": 5}, [3, 2]),
    ],
)
def test_reproductions_are_serial_only_when_they_can_collide(fields, expected_counts):
    scheduler = Scheduler(8, MODE.get_group_limits(make_config(**fields)))
    for slot in SLOTS:
        for index in range(3):
            job = Reproduce(unit=f"{slot} {index}", role_name=slot, commit="0", findings=())
            scheduler.enqueue_job(QueuedJob(job.unit, job))
    while scheduler.dequeue_job(0.0, allow_attempts=True, allow_billed=True):
        pass
    running_slots = [queued.job.role_name for queued in scheduler.running]
    assert [running_slots.count(slot) for slot in SLOTS] == expected_counts


def test_clustering_omits_refuted_claims(tmp_path):
    with open_test_run(tmp_path, GRAPH, make_config()) as run:
        simulate_run(run, make_workers(0, max_finding_count=12))
        results = PanelResults(run)
        clustered_ids = {
            item.id for job in results.list_jobs(ClusterCandidates) for item in job.candidates
        }
        refuted_defects = [defect for defect in results.defects if defect.status == "refuted"]
    assert clustered_ids
    assert refuted_defects
    assert clustered_ids.isdisjoint(
        item.id for defect in refuted_defects for item in defect.members
    )


def test_sweep_runs_no_command_when_no_slot_has_shell(tmp_path):
    with open_test_run(tmp_path, GRAPH, make_config(has_shell=False)) as run:
        simulate_run(run, make_workers(0))
        assert PanelResults(run).list_jobs(Probe, Reproduce) == []
        assert "Neither reviewer has a shell" in build_report(run).model_dump_json()


def test_graph_skips_clustering_and_descriptions_when_nothing_is_found(tmp_path):
    with open_test_run(tmp_path, GRAPH, make_config(fail_on="nit")) as run:
        assert "Nothing has been read yet" in build_report(run).model_dump_json()
        assert simulate_run(run, make_workers(0, max_finding_count=0)).name == "reported"
        assert PanelResults(run).list_jobs(ClusterCandidates, DescribeDefects) == []


def test_fail_on_counts_finding_when_its_verification_failed(tmp_path):
    with open_test_run(tmp_path, GRAPH, make_config(fail_on="nit")) as run:
        assert simulate_run(run, make_workers_that_crash(Verify)).name == "failed"
        assert {finding.status for finding in build_report(run).findings} == {"unresolved"}


def test_fail_on_counts_unresolved_blocker_when_clustered_with_established_nit(tmp_path):
    def get_result(job):
        if isinstance(job, FindDefects):
            severity = "nit" if job.role_name == "slot A" else "blocker"
            finding = make_finding(job.files[0], 1, severity=severity, failure=job.role_name)
            return make_reader_result(finding)
        if isinstance(job, Verify):
            nit_ids = [item.id for item in job.findings if item.finding.severity == "nit"]
            return VerificationResult(verdicts=dict.fromkeys(nit_ids, CONFIRMED))
        return make_workers(0)(job)

    with open_test_run(tmp_path, GRAPH, make_config(fail_on="major")) as run:
        assert simulate_run(run, get_result).name == "failed"
        findings = build_report(run).findings
        assert {(item.status, item.severity) for item in findings} == {("established", "nit")}


@pytest.mark.parametrize("seed", range(3))
def test_retry_keeps_candidates_and_replaces_stale_descriptions(tmp_path, seed):
    with open_test_run(tmp_path, GRAPH, make_config()) as run:
        assert simulate_run(run, make_workers(seed, failure_rate=0.3)).name == "incomplete"
        before = PanelResults(run)
        earlier_ids = {candidate.id for candidate in before.candidates}
        failed_jobs = before.list_failed_jobs(*SWEEP_JOB_TYPES)

        pending_jobs = run.advance_state(0.0)
        assert len(pending_jobs) == len(failed_jobs)
        while pending_jobs:
            key, job = pending_jobs.popitem()
            pending_jobs |= run.complete_job(key, job, make_workers(seed)(job), 0.0)
        assert simulate_run(run, make_workers(seed)).name == "reported"

        after = PanelResults(run)
        assert earlier_ids < {candidate.id for candidate in after.candidates}
        assert all(candidate.verdict.answered for candidate in after.candidates)
        expected_locations = {
            defect.id: defect.lead.finding.source_location
            for defect in after.defects
            if defect.status != "refuted"
        }
        described_locations = {
            key: item.what_goes_wrong for key, item in after.descriptions.items()
        }
        assert described_locations == expected_locations


def test_summary_names_failed_unit(tmp_path):
    with open_test_run(tmp_path, GRAPH, make_config()) as run:
        simulate_run(run, make_workers_that_crash(Probe))
        assert "Failed unit: probe-A" in build_report(run).summary


@pytest.mark.parametrize(
    ("runtimes", "families", "divergence"),
    [
        ("ab", "xy", "model"),
        ("ab", "xx", "context"),
        ("ab", ("x", None), "context"),
        ("aa", "xx", "context"),
    ],
)
def test_describe_rung_claims_model_divergence_only_when_families_differ(
    runtimes, families, divergence
):
    assert f"{divergence} divergence" in describe_rung(make_config(runtimes, families))
