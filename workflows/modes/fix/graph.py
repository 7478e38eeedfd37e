"""The states, edges and budgets of the `fix` mode."""

from relook.engine.budgets import RETRIES, Budget
from relook.engine.graph import Charge, Edge, End, Graph, State
from relook.engine.status import Code
from relook.workflows.editing.commits import record_baseline_checks
from relook.workflows.editing.publishing import create_publish_jobs
from relook.workflows.editing.rechecking import create_recheck_jobs
from relook.workflows.modes.fix import (
    batching,
    checking,
    confirming,
    drafting,
    fix_queue,
    fixing,
    integrating,
    proving,
    reviewing,
    scoping,
    triage,
    verifying,
)

PIN = State("pin", scoping.create_scope_jobs, scoping.record_scope)
TEST = State("test", checking.create_initial_check_jobs, record_baseline_checks)
REVIEW = State("review", reviewing.create_review_jobs, reviewing.record_reviews)
FINAL_REVIEW = State("final-review", reviewing.create_review_jobs, reviewing.record_final_review)
VERIFY = State("verify", verifying.create_verification_jobs, verifying.record_verdicts)
TRIAGE = State("triage", note=batching.record_batch)
REPRODUCE = State("reproduce", proving.create_baseline_jobs, proving.record_baselines)
REPAIR = State("repair", drafting.create_fix_jobs, drafting.record_drafts)
PROVE = State("prove", proving.create_proof_jobs, proving.record_proofs)
INTEGRATE = State("integrate", integrating.create_integration_jobs, integrating.record_integration)
RETRY_FIX = State("mend", drafting.create_fix_retry_jobs, drafting.record_drafts)
CONFIRM = State("confirm", confirming.create_confirmation_jobs, confirming.record_confirmations)
WAIT = State("wait", triage.create_triage_jobs, triage.record_triage_decision)
RETRY = State("retry", create_recheck_jobs, checking.record_retry)
FIXING_STATES = (REPAIR, PROVE, INTEGRATE, RETRY_FIX)

CLEAN = End("clean", create_publish_jobs, code=Code.PASSED)
NOTHING_TO_REVIEW = End("nothing-to-review", create_publish_jobs, code=Code.PASSED)
NOT_CONVERGED = End("not-converged", create_publish_jobs)
INCOMPLETE = End("incomplete", create_publish_jobs)

ROUND = Charge("rounds", spent=NOT_CONVERGED)
FINAL_ROUND = Charge("final-reviews", spent=NOT_CONVERGED)
FIX = Charge("fixes", spent=NOT_CONVERGED)
BATCH = Charge("fixes", spent=NOT_CONVERGED, count=batching.get_batch_size)
INTEGRATION = Charge("integrations", spent=NOT_CONVERGED)
ANSWER = Charge("answers", spent=NOT_CONVERGED)

GRAPH = Graph(
    Edge(PIN, NOTHING_TO_REVIEW, when=scoping.has_no_change),
    Edge(PIN, TEST),
    Edge(TEST, VERIFY, when=scoping.has_inherited_findings),
    Edge(TEST, NOT_CONVERGED, when=checking.find_failing_check_with_empty_scope),
    Edge(TEST, NOTHING_TO_REVIEW, when=scoping.find_empty_scope),
    Edge(TEST, REVIEW, charge=ROUND),
    Edge((REVIEW, FINAL_REVIEW), VERIFY),
    Edge(VERIFY, NOT_CONVERGED, when=fixing.find_lack_of_progress),
    Edge(VERIFY, TRIAGE),
    Edge(TRIAGE, FINAL_REVIEW, when=batching.needs_final_review, charge=FINAL_ROUND),
    Edge(TRIAGE, REVIEW, when=batching.needs_review, charge=ROUND),
    Edge(TRIAGE, NOT_CONVERGED, when=batching.find_stop_reason),
    Edge(TRIAGE, REPRODUCE, when=proving.has_reproducers_to_run, charge=BATCH),
    Edge(TRIAGE, REPAIR, when=batching.has_open_findings, charge=BATCH),
    Edge(TRIAGE, INCOMPLETE, when=reviewing.find_coverage_gap),
    Edge(TRIAGE, WAIT, when=triage.has_findings_for_user),
    Edge(TRIAGE, NOT_CONVERGED, when=checking.find_failing_check),
    Edge(TRIAGE, CLEAN),
    Edge(REPRODUCE, REPAIR),
    Edge((REPAIR, RETRY_FIX), PROVE, when=proving.has_drafts_to_prove),
    Edge(INTEGRATE, RETRY_FIX, when=integrating.has_regressed_fix, charge=FIX),
    Edge(FIXING_STATES, INTEGRATE, when=fix_queue.has_drafts, charge=INTEGRATION),
    Edge(FIXING_STATES, CONFIRM, when=confirming.has_fixes_to_confirm),
    Edge((*FIXING_STATES, CONFIRM), TRIAGE),
    Edge(WAIT, TRIAGE, charge=ANSWER),
    Edge(NOT_CONVERGED, RETRY),
    Edge(INCOMPLETE, RETRY, when=reviewing.has_retryable_gap),
    Edge(RETRY, NOT_CONVERGED, when=checking.find_failing_check_with_empty_scope),
    Edge(RETRY, NOTHING_TO_REVIEW, when=scoping.find_empty_scope),
    Edge(RETRY, INTEGRATE, when=fix_queue.has_drafts, charge=INTEGRATION),
    Edge(RETRY, REVIEW, when=reviewing.find_coverage_gap, charge=ROUND),
    Edge(RETRY, CONFIRM, when=confirming.has_fixes_to_confirm),
    Edge(RETRY, TRIAGE),
    budgets=[
        Budget("rounds", 5),
        Budget("final-reviews", 100),
        Budget("fixes", 100),
        Budget("integrations", 1000),
        Budget("answers", 100),
        RETRIES,
    ],
)
