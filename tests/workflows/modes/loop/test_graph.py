"""The convergence rules and the outcomes, on the real graph with no processes."""

import random
from dataclasses import replace

import pytest

from relook.workflows.editing.checks import Check
from relook.workflows.modes.loop.approvals import Choice
from relook.workflows.modes.loop.bugs import Bug
from relook.workflows.modes.loop.building import BuildTask
from relook.workflows.modes.loop.evals import Eval
from relook.workflows.modes.loop.learned_rules import ProposeRules
from relook.workflows.modes.loop.trials import Trial
from relook.workflows.modes.loop.usability import UsabilityResult, list_tracked_bugs
from relook.workflows.review.scheduling import ScheduleReviews
from relook.workflows.review.scope import Scope
from tests.workflows.modes.loop.common import get_stage_statuses
from tests.workflows.modes.loop.simulation import (
    APPROVED,
    CRASH,
    PARTITION,
    REJECTED,
    UNIT_EVAL,
    Scenario,
    build_report,
    make_assessment,
    make_check_result,
    make_evals_result,
    make_finding,
    make_repair_result,
)

NEW_FINDING_IN_EVERY_ROUND = frozendict(
    {tree: [make_finding(f"class {tree}", line=int(tree))] for tree in "12345"}
)
UNIT_FAILS_IN_EVERY_ROUND = frozendict.fromkeys("12345", ("unit",))
DISPUTED_EVAL = Scenario(
    failing_commands=UNIT_FAILS_IN_EVERY_ROUND, build_fields={"disputes": {"unit": "It is wrong"}}
)
GRADER_REPAIR = make_repair_result(was_defective=True, tree="G")
NO_GRADER_REPAIR = make_repair_result(was_defective=False)


def get_outcome_and_rounds(run):
    return run.state.name, run.get_spent("rounds")


def get_stage_status(run, stage_name):
    return get_stage_statuses(build_report(run).details)[stage_name]


def list_finding_statuses(run):
    return [finding.status for finding in build_report(run).findings]


def list_build_contexts(run):
    return [job.build_context for job in run.jobs(BuildTask, all_states=True)]


def make_check_results(*exit_codes):
    return [make_check_result(exit_code) for exit_code in exit_codes]


def test_first_round_runs_every_eval_and_reviews_whole_change_when_an_eval_fails(run_loop):
    evals = (UNIT_EVAL, Eval(id="lint", command="lint"))
    run = run_loop(Scenario(failing_commands={"1": ["unit"]}), evals=evals)
    checks = run.jobs(Check, all_states=True)
    assert [check.commands[0] for check in checks if check.commit == "1"] == ["unit", "lint"]
    review = run.jobs(ScheduleReviews, all_states=True)[0]
    assert (review.base, review.commit, review.last_reviewed_commit) == ("0", "1", None)


def test_later_review_covers_new_diff_and_does_not_duplicate_known_findings(run_loop):
    nit = make_finding("naming", "nit", line=9)
    run = run_loop(Scenario(findings={"1": [make_finding("race"), nit], "2": [nit]}))
    second_review = run.jobs(ScheduleReviews, all_states=True)[1]
    assert second_review.last_reviewed_commit == "1"
    assert [known.line for known in second_review.review_context.known_findings] == [9]
    assert list_finding_statuses(run) == ["fixed", "open"]
    assert get_outcome_and_rounds(run) == ("passed", 2)


def test_build_context_groups_blocking_findings_by_defect_class(run_loop):
    findings = [
        make_finding("Off-by-one"),
        make_finding("off by one", "blocker", line=5),
        make_finding("typo", "minor", line=9),
    ]
    run = run_loop(Scenario(findings={"1": findings}), only_loop=True)
    assert list_build_contexts(run)[1].defect_classes == {"off by one": ["F2", "F1"]}


def test_builder_gets_new_approach_when_three_rounds_fail(run_loop):
    run = run_loop(Scenario(findings={tree: NEW_FINDING_IN_EVERY_ROUND[tree] for tree in "123"}))
    approaches = [context.approach for context in list_build_contexts(run)]
    assert approaches == [None, None, None, "Rewrite it"]
    assert get_outcome_and_rounds(run) == ("passed", 4)


def test_run_fails_when_builder_gives_no_new_approach(run_loop):
    scenario = Scenario(findings=NEW_FINDING_IN_EVERY_ROUND, overrides={"loop.reconsider": CRASH})
    assert run_loop(scenario).state.name == "failed"


@pytest.mark.parametrize(
    ("budgets", "round_count"), [({}, 5), ({"rounds": 3}, 3), ({"rounds": 0}, 0)]
)
def test_run_fails_when_rounds_budget_is_spent(run_loop, budgets, round_count):
    run = run_loop(Scenario(findings=NEW_FINDING_IN_EVERY_ROUND), budgets=budgets)
    assert get_outcome_and_rounds(run) == ("failed", round_count)
    assert run.list_visited_states().count("reconsider") == (round_count > 3)


@pytest.mark.parametrize(
    ("scenario", "failure_key"),
    [
        (Scenario(failing_commands=UNIT_FAILS_IN_EVERY_ROUND), "eval unit"),
        (
            Scenario(findings={tree: [make_finding("race", line=int(tree))] for tree in "12345"}),
            "race in a.py",
        ),
    ],
)
def test_run_fails_when_failure_remains_after_two_distinct_fixes(run_loop, scenario, failure_key):
    run = run_loop(scenario)
    assert get_outcome_and_rounds(run) == ("failed", 3)
    assert run.reason.endswith(failure_key)
    details = build_report(run).details
    assert details["blockers"][0].startswith(failure_key)
    assert failure_key in details["next_action"]


@pytest.mark.parametrize(
    ("scenario", "round_count"),
    [
        (Scenario("11111"), 3),
        (Scenario("12121"), 4),
        (Scenario(build_fields={"fingerprint": "same"}), 3),
    ],
)
def test_run_fails_when_two_rounds_repeat_a_diff(run_loop, scenario, round_count):
    run = run_loop(replace(scenario, failing_commands=UNIT_FAILS_IN_EVERY_ROUND))
    assert get_outcome_and_rounds(run) == ("failed", round_count)
    assert run.reason.startswith("no progress")


def test_run_fails_when_findings_only_decrease_or_are_not_addressed(run_loop):
    findings = {"1": [make_finding("a"), make_finding("b", line=5)], "2": [make_finding("a")]}
    decreasing_run = run_loop(Scenario(findings=findings), budgets={"rounds": 2})
    assert get_outcome_and_rounds(decreasing_run) == ("failed", 2)
    unchanged_run = run_loop(Scenario("11111", findings=findings))
    assert get_outcome_and_rounds(unchanged_run) == ("failed", 3)


def test_minor_finding_blocks_when_raised_again_as_major(run_loop):
    findings = {"1": [make_finding("race", "minor")], "2": [make_finding("race")]}
    run = run_loop(Scenario(failing_commands={"1": ["unit"]}, findings=findings), only_loop=True)
    assert get_outcome_and_rounds(run) == ("passed", 3)


def test_finding_is_fixed_when_its_file_leaves_the_change(run_loop):
    scopes = [
        Scope(files=("a.py", "b.py"), skipped={}, partitions=(PARTITION,)),
        Scope(files=("b.py",), skipped={}, partitions=()),
    ]
    findings = {"1": [make_finding("race")]}
    run = run_loop(Scenario(findings=findings, overrides={"schedule-reviews": scopes}))
    assert get_outcome_and_rounds(run) == ("passed", 2)


def test_minor_finding_stays_open_when_major_one_of_its_class_is_elsewhere(run_loop):
    findings = {"1": [make_finding("race", "minor")], "2": [make_finding("race", line=5)]}
    run = run_loop(Scenario(failing_commands={"1": ["unit"]}, findings=findings), only_loop=True)
    assert list_finding_statuses(run) == ["open", "fixed"]


def test_defective_grader_is_repaired_before_next_build(run_loop):
    overrides = {"loop.regrade": GRADER_REPAIR, "approval": APPROVED}
    run = run_loop(replace(DISPUTED_EVAL, overrides=overrides), autonomous=False)
    expected_states = ["review", "repair-grader", "freeze", "baseline", "verify", "review"]
    assert run.list_visited_states()[7:13] == expected_states
    assert get_outcome_and_rounds(run) == ("passed", 1)
    assert run.get_spent("regrades") == 1


def test_dispute_is_inconclusive_when_regrades_budget_is_spent(run_loop):
    run = run_loop(DISPUTED_EVAL, budgets={"regrades": 0})
    assert get_outcome_and_rounds(run) == ("inconclusive", 1)


def test_unreviewed_file_is_reviewed_again_after_grader_repair(run_loop):
    overrides = {"loop.regrade": GRADER_REPAIR, "review": CRASH}
    run = run_loop(replace(DISPUTED_EVAL, overrides=overrides))
    reviews = run.jobs(ScheduleReviews, all_states=True)
    assert [review.forced_paths for review in reviews] == [(), ("a.py",)]


@pytest.mark.parametrize(("autonomous", "outcome"), [(True, "inconclusive"), (False, "passed")])
def test_weakened_regression_eval_passes_only_when_user_approves(run_loop, autonomous, outcome):
    checks = make_check_results(0, 1, 0, 0)  # The original code and the build, twice.
    overrides = {"loop.regrade": GRADER_REPAIR, "check": checks, "approval": APPROVED}
    scenario = replace(DISPUTED_EVAL, overrides=overrides)
    assert run_loop(scenario, autonomous=autonomous, only_loop=True).state.name == outcome


def test_correct_grader_is_not_examined_again(run_loop):
    run = run_loop(replace(DISPUTED_EVAL, overrides={"loop.regrade": NO_GRADER_REPAIR}))
    assert get_outcome_and_rounds(run) == ("failed", 3)
    assert run.get_spent("regrades") == 1


def test_run_is_inconclusive_when_judge_cannot_decide(run_loop):
    invalid_trial = Trial(status="invalid", evidence="?")
    scenario = Scenario(overrides={"loop.judge": invalid_trial, "loop.regrade": NO_GRADER_REPAIR})
    run = run_loop(scenario, evals=(Eval(id="clear", rubric="It is clear"),))
    assert get_outcome_and_rounds(run) == ("inconclusive", 1)


@pytest.mark.parametrize(("failing_command", "outcome"), [("small", "passed"), ("big", "failed")])
def test_soft_score_is_compared_with_threshold(run_loop, failing_command, outcome):
    evals = [
        Eval(id="big", command="big", hard=False, weight=3),
        Eval(id="small", command="small", hard=False, weight=1),
    ]
    scenario = Scenario(failing_commands=dict.fromkeys("12345", (failing_command,)))
    assert run_loop(scenario, evals=evals, threshold=0.75).state.name == outcome


@pytest.mark.parametrize(("min_passes", "outcome"), [(2, "passed"), (None, "failed")])
def test_eval_passes_when_enough_trials_pass(run_loop, min_passes, outcome):
    scenario = Scenario(overrides={"check": make_check_results(1, 1, 1, 0, 1, 0)})
    flaky_eval = Eval(id="flaky", command="flaky", trials=3, min_passes=min_passes)
    run = run_loop(scenario, evals=(flaky_eval,), budgets={"rounds": 1}, only_loop=True)
    assert run.state.name == outcome


def test_run_is_inconclusive_when_final_sweep_fails(run_loop):
    run = run_loop(Scenario(overrides={"check": make_check_results(1, 0, 1)}))
    assert run.state.name == "inconclusive"
    assert get_stage_status(run, "final regression sweep") == "failed"


def test_run_is_inconclusive_when_evals_pass_with_nothing_built(run_loop):
    empty_scope = Scope(files=(), skipped={}, partitions=())
    overrides = {"check": make_check_result(0), "schedule-reviews": empty_scope}
    run = run_loop(Scenario("0", overrides=overrides))
    assert get_outcome_and_rounds(run) == ("inconclusive", 1)


def test_run_is_inconclusive_only_when_setup_never_passes(run_loop):
    failing_run = run_loop(Scenario(failing_commands={"1": ["make"]}), setup="make")
    assert get_outcome_and_rounds(failing_run) == ("inconclusive", 1)
    assert get_outcome_and_rounds(run_loop(Scenario(), setup="make")) == ("passed", 1)


@pytest.mark.parametrize(("setup_exit_code", "eval_exit_code"), [(2, 0), (0, 127)])
def test_builder_gets_another_round_when_build_stops_eval_from_running(
    run_loop, setup_exit_code, eval_exit_code
):
    checks = make_check_results(0, 1, setup_exit_code, eval_exit_code, 0, 0)
    run = run_loop(Scenario(overrides={"check": checks}), setup="make", only_loop=True)
    assert get_outcome_and_rounds(run) == ("passed", 2)


def test_eval_fails_when_command_passes_by_editing_source(run_loop):
    scenario = Scenario(overrides={"check": make_check_result(0, "rewrote the source")})
    assert run_loop(scenario).state.name == "failed"


@pytest.mark.parametrize("job_type", ["loop.intake", "loop.build", "check", "review"])
def test_run_is_inconclusive_when_job_fails(run_loop, job_type):
    run = run_loop(Scenario(overrides={job_type: CRASH}))
    assert run.state.name == "inconclusive"
    assert "failed" in get_stage_statuses(build_report(run).details).values()


def test_unapproved_command_is_not_run_when_no_worker_has_a_sandbox(run_loop):
    scenario = Scenario(overrides={"loop.evals": make_evals_result(UNIT_EVAL)})
    run = run_loop(scenario, evals=(), has_shell=False)
    assert get_outcome_and_rounds(run) == ("inconclusive", 0)
    assert run.jobs(Check, all_states=True) == []
    assert "--autonomous" in build_report(run).details["next_action"]


@pytest.mark.parametrize("rollback_status", ["passed", "failed"])
def test_high_risk_run_passes_only_when_rollback_eval_passes(run_loop, rollback_status):
    overrides = {
        "loop.intake": make_assessment(tier="high"),
        "loop.evals": make_evals_result(UNIT_EVAL, Eval(id="undo", command="undo", rollback=True)),
        "loop.run": Trial(status=rollback_status, evidence="", basis="run"),
    }
    assert run_loop(Scenario(overrides=overrides)).state.name == rollback_status


def test_rejected_choice_discards_build_and_costs_no_round(run_loop):
    choice = Choice(kind="architecture", question="Where?", choice="In a cache.")
    scenario = Scenario(
        build_fields={"choices": (choice,)}, overrides={"approval": [APPROVED, REJECTED, APPROVED]}
    )
    run = run_loop(scenario, autonomous=False)
    assert get_outcome_and_rounds(run) == ("passed", 1)
    second_build = run.jobs(BuildTask, all_states=True)[1]
    assert second_build.commit == "0"
    assert second_build.build_context.approvals[0].reason == REJECTED.reason
    assert build_report(run).details["decisions"] == [
        {"subject": "Where? In a cache.", "standing": "rejected", "reason": REJECTED.reason},
        {"subject": "Where? In a cache.", "standing": "approved", "reason": ""},
    ]


@pytest.mark.parametrize(
    ("last_answer", "stage_status"), [(APPROVED, "passed"), (REJECTED, "not-applicable")]
)
def test_rule_is_saved_only_when_approved(run_loop, last_answer, stage_status):
    scenario = Scenario(
        findings={"1": [make_finding("race"), make_finding("race", line=5)]},
        overrides={"approval": [APPROVED, REJECTED, last_answer]},
    )
    run = run_loop(scenario, autonomous=False)
    assert (run.state.name, get_stage_status(run, "learned rules")) == ("passed", stage_status)
    assert ("save-rules" in run.list_visited_states()) == last_answer.approved
    assert run.jobs(ProposeRules, all_states=True)[1].approvals[0].reason == REJECTED.reason


def test_run_fails_when_usability_test_keeps_reporting_a_bug(run_loop):
    bug = Bug(name="Crash", steps="Run it", expected="Help", actual="A traceback")
    overrides = {
        "loop.intake": make_assessment(user_facing=True),
        "loop.usability-test": [
            UsabilityResult(commit=tree, description="", friction=(), bugs=(bug,)) for tree in "123"
        ],
    }
    run = run_loop(Scenario(overrides=overrides))
    assert get_outcome_and_rounds(run) == ("failed", 3)
    assert get_stage_status(run, "fix-a-bug") == "failed"
    assert [(tracked.id, tracked.status) for tracked in list_tracked_bugs(run)] == [("B1", "open")]


@pytest.mark.parametrize("seed", range(12))
def test_random_scenario_ends_and_passes_only_when_last_commit_has_no_defect(run_loop, seed):
    rng = random.Random(seed)
    scenario = Scenario(
        trees="".join(rng.choices("12345", k=5)),
        failing_commands={tree: ["unit"] for tree in "12345R" if rng.random() < 0.4},
        findings={
            tree: [make_finding(rng.choice("ab"))] for tree in "12345R" if rng.random() < 0.4
        },
    )
    run = run_loop(scenario)
    head = build_report(run).head
    has_defect = head in scenario.failing_commands or head in scenario.findings
    assert (run.state.name == "passed") != has_defect
    assert run.get_spent("rounds") <= 5
