"""The states, edges and budgets of the reviewer gate.

Each of `SAVING_STATES` saves the grant in the repository, before the step that the grant permits.
No cycle includes a review or a repair, so no run does either twice.
"""

from relook.engine.budgets import RETRIES, Budget
from relook.engine.graph import Charge, Edge, End, Graph, State
from relook.engine.status import Code
from relook.workflows.modes.gate import (
    coverage_assist,
    grant_states,
    proving,
    repair_states,
    review_states,
)
from relook.workflows.modes.gate.grant_states import make_outcome_condition

RECALL = State("recall", note=grant_states.record_inherited_grant)
ASSURE = State("assure", review_states.create_assurance_jobs)
ASSIST = State("assist", coverage_assist.create_assist_jobs)
RESERVE = State("reserve", grant_states.create_save_jobs)
REVIEW = State("review", review_states.create_review_jobs, review_states.record_review)
FREEZE = State("freeze", grant_states.create_save_jobs, repair_states.record_final_verdict)
WAIT = State("wait", repair_states.create_question_jobs)
GRANT = State("grant", repair_states.create_grant_jobs)
REPAIR = State("repair", repair_states.create_fix_jobs, repair_states.record_fix)
CLOSE = State("close", repair_states.create_closure_jobs, repair_states.record_closure)
PROVE = State("prove", proving.create_proof_jobs, repair_states.record_proofs)
CONCLUDE = State("conclude", repair_states.create_final_jobs)
SAVING_STATES = (RESERVE, FREEZE, GRANT, CONCLUDE)

ACCEPT = End("accept", code=Code.PASSED)
ACCEPT_WITH_FINDINGS = End("accept-with-findings", code=Code.PASSED)
CLOSED = End("closed", code=Code.PASSED)
BLOCK = End("block")
RETURNED_TO_OWNER = End("returned-to-owner")
INCOMPLETE = End("incomplete")
ASSURANCE_FAILED = End("assurance-failed")
CAPABILITY_GAP = End("capability-gap")
SUPERSEDED = End("superseded")
DENIED = End("denied", code=Code.REFUSED)
GRANT_OUTCOMES = (ACCEPT, ACCEPT_WITH_FINDINGS, CLOSED, BLOCK, RETURNED_TO_OWNER, INCOMPLETE)

REVIEW_CHARGE = Charge("reviews", spent=DENIED, advice="set it to 1")
REPAIR_CHARGE = Charge("repairs", spent=DENIED, advice="set it to 1")

GRAPH = Graph(
    Edge(RECALL, CONCLUDE, when=grant_states.has_result),
    Edge(RECALL, FREEZE, when=grant_states.has_inherited_grant),
    Edge(RECALL, ASSURE),
    Edge(ASSURE, ASSURANCE_FAILED, when=review_states.find_assurance_failure),
    Edge(ASSURE, ASSIST),
    Edge(ASSIST, CAPABILITY_GAP, when=coverage_assist.find_missing_required_assist),
    Edge(ASSIST, RESERVE, charge=REVIEW_CHARGE),
    Edge(SAVING_STATES, DENIED, when=grant_states.find_reservation_conflict),
    Edge(RESERVE, REVIEW),
    Edge((REVIEW, FREEZE, REPAIR), CONCLUDE, when=grant_states.has_result),
    Edge(REVIEW, FREEZE),
    Edge(FREEZE, GRANT, when=repair_states.has_fixer_or_submitted_repair, charge=REPAIR_CHARGE),
    Edge(FREEZE, WAIT),
    Edge(WAIT, SUPERSEDED, when=repair_states.find_released_reservation),
    Edge(WAIT, GRANT, charge=REPAIR_CHARGE),
    Edge(GRANT, CLOSE, when=repair_states.has_submitted_repair),
    Edge(GRANT, REPAIR),
    Edge(REPAIR, CLOSE),
    Edge(CLOSE, PROVE, when=proving.has_repair_to_prove),
    Edge((CLOSE, PROVE), CONCLUDE),
    Edge(CONCLUDE, SUPERSEDED, when=grant_states.find_unrepaired_candidate),
    *(Edge(CONCLUDE, end, when=make_outcome_condition(end.name)) for end in GRANT_OUTCOMES),
    Edge(CONCLUDE, INCOMPLETE),  # Only a recorded outcome can pass.
    Edge(ASSURANCE_FAILED, ASSURE, when=review_states.has_own_checks),
    Edge(RETURNED_TO_OWNER, CLOSE, when=repair_states.has_failed_repair_checks),
    budgets=[Budget("reviews", 1, cap=1), Budget("repairs", 1, cap=1), RETRIES],
)
