"""The states, edges and budgets of `loop`."""

from relook.engine.budgets import RETRIES, Budget
from relook.engine.graph import Charge, Edge, End, Graph, State
from relook.engine.status import Code
from relook.workflows.core.approval import was_rejected
from relook.workflows.core.retrying import iter_reentry_edges, make_origin_condition
from relook.workflows.editing.publishing import create_publish_jobs
from relook.workflows.modes.loop import (
    approach,
    building,
    contract,
    eval_writing,
    evidence_gaps,
    failures,
    grader_repair,
    grading,
    intake,
    learned_rules,
    reviewing,
    rounds,
    usability,
)
from relook.workflows.modes.loop.progress import build_progress_labels

# Before the first round.
INTAKE = State("intake", intake.create_intake_jobs)
WRITE_EVALS = State("write-evals", eval_writing.create_evals_jobs, eval_writing.record_proposal)
FREEZE = State("freeze", contract.create_contract_approval_jobs, grader_repair.record_contract)
BASELINE = State("baseline", grading.create_baseline_jobs, grading.record_baseline_grades)

# In each round.
BUILD = State("build", building.create_build_jobs)
CONSULT = State("consult", building.create_choice_approval_jobs, building.record_build)
VERIFY = State("verify", grading.create_head_jobs, grading.record_head_grades)
REVIEW = State("review", reviewing.create_review_jobs, reviewing.record_review)
REPAIR = State("repair-grader", grader_repair.create_repair_jobs, grader_repair.record_repair)
TRIAGE = State("triage")
CONVERGE = State("converge", note=failures.record_round_failures)
RECONSIDER = State("reconsider", approach.create_approach_jobs, approach.record_approach)

# After a round without defects.
LEARN = State("learn", learned_rules.create_propose_jobs, learned_rules.record_proposal)
CONSENT = State("consent", learned_rules.create_consent_jobs, learned_rules.record_consent)
SAVE_RULES = State("save-rules", learned_rules.create_save_jobs, learned_rules.record_saved_rules)
USABILITY = State("first-time-user", usability.create_usability_jobs, usability.record_usability)
SWEEP = State("sweep", grading.create_sweep_jobs, grading.record_sweep_grades)

# On `resume --retry`.
RETRY = State("retry", grading.create_retry_jobs, grading.record_retry_grades)

PASSED = End("passed", create_publish_jobs, code=Code.PASSED)
FAILED = End("failed", create_publish_jobs)
INCONCLUSIVE = End("inconclusive", create_publish_jobs)

ROUND = Charge("rounds", spent=FAILED)
REGRADE = Charge("regrades", spent=INCONCLUSIVE)
LESSON = Charge("lessons", spent=USABILITY)
REJECTION = Charge("rejections", spent=INCONCLUSIVE)

_WORKER_STATES = (INTAKE, WRITE_EVALS, BUILD, REPAIR, USABILITY)

GRAPH = Graph(
    Edge(_WORKER_STATES, INCONCLUSIVE, when=evidence_gaps.find_failed_worker),
    Edge(INTAKE, WRITE_EVALS),
    Edge(WRITE_EVALS, FREEZE),
    Edge(FREEZE, REPAIR, when=contract.was_repair_rejected, charge=REGRADE),
    Edge(FREEZE, INTAKE, when=was_rejected, charge=REJECTION),
    Edge(FREEZE, BASELINE),
    Edge(BASELINE, VERIFY, when=rounds.has_built),
    Edge(BASELINE, INCONCLUSIVE, when=evidence_gaps.find_unrunnable_eval),
    Edge(BASELINE, BUILD, charge=ROUND),
    Edge(BUILD, CONSULT),
    Edge(CONSULT, BUILD, when=was_rejected, charge=REJECTION),
    Edge(CONSULT, VERIFY),
    Edge(VERIFY, REVIEW),
    Edge(REVIEW, REPAIR, when=grader_repair.find_disputed_graders, charge=REGRADE),
    Edge(REPAIR, FREEZE, when=grader_repair.has_defective_grader),
    Edge((REVIEW, REPAIR), TRIAGE),
    Edge((TRIAGE, SWEEP), INCONCLUSIVE, when=evidence_gaps.find_evidence_gap),
    Edge(TRIAGE, CONVERGE, when=failures.has_defects_or_only_loop),
    Edge(TRIAGE, LEARN, when=learned_rules.has_rules_to_learn, charge=LESSON),
    Edge(TRIAGE, USABILITY),
    Edge(CONVERGE, SWEEP, when=failures.has_no_failures),
    Edge(CONVERGE, FAILED, when=rounds.find_lack_of_progress),
    Edge(CONVERGE, RECONSIDER, when=rounds.has_third_round_failed, charge=ROUND),
    Edge(CONVERGE, BUILD, charge=ROUND),
    Edge(RECONSIDER, FAILED, when=approach.find_failed_revision),
    Edge(RECONSIDER, BUILD),
    Edge(LEARN, CONSENT, when=learned_rules.has_proposed_rules),
    Edge(LEARN, USABILITY),
    Edge(CONSENT, LEARN, when=was_rejected, charge=LESSON),
    Edge(CONSENT, SAVE_RULES),
    Edge(SAVE_RULES, VERIFY),
    Edge(USABILITY, CONVERGE),
    Edge(SWEEP, INCONCLUSIVE, when=evidence_gaps.find_flaky_eval),
    Edge(SWEEP, PASSED),
    *iter_reentry_edges(INCONCLUSIVE, (*_WORKER_STATES, BASELINE)),
    Edge((INCONCLUSIVE, FAILED), RETRY, when=make_origin_condition(TRIAGE, CONVERGE, SWEEP)),
    Edge(RETRY, REVIEW),
    budgets=[
        Budget("rounds", 5, cap=5),
        Budget("regrades", 2),
        Budget("lessons", 2),
        Budget("rejections", 10),
        RETRIES,
    ],
    progress=build_progress_labels,
)
