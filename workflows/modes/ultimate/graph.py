"""The states, edges and budgets of `ultimate`."""

from relook.engine.budgets import RETRIES, Budget
from relook.engine.graph import Charge, Edge, End, Graph, State
from relook.engine.status import Code
from relook.workflows.core.retrying import iter_reentry_edges
from relook.workflows.editing.publishing import create_publish_jobs
from relook.workflows.editing.rechecking import (
    create_recheck_jobs,
    has_failing_checks,
    record_recheck,
)
from relook.workflows.modes.ultimate.approvals import (
    create_approval_jobs,
    find_rejected_plan,
    has_pending_approvals,
    record_approvals,
)
from relook.workflows.modes.ultimate.audit_history import can_audit_deviation
from relook.workflows.modes.ultimate.edit_passes import has_pending_steps
from relook.workflows.modes.ultimate.implementation_states import (
    create_implement_jobs,
    create_review_jobs,
    create_self_review_jobs,
    create_tweak_jobs,
    find_empty_build,
    has_regression,
    needs_rebuild,
    needs_tweaks,
    record_implementation,
    record_remaining_comments,
    record_tweaks,
)
from relook.workflows.modes.ultimate.original_graders import create_original_grader_jobs
from relook.workflows.modes.ultimate.plan_history import is_plan_locked
from relook.workflows.modes.ultimate.planning_states import (
    create_adjudication_jobs,
    create_audit_jobs,
    create_frame_jobs,
    create_plan_jobs,
    create_self_assessment_jobs,
    create_self_audit_jobs,
    has_amended_deviation,
    needs_second_audit,
    record_adjudication,
    record_frame,
    record_plan,
    record_self_assessment,
)
from relook.workflows.modes.ultimate.review_outcomes import (
    has_no_review_result,
    record_audit,
    record_review,
)
from relook.workflows.modes.ultimate.verdict import (
    find_author_failure,
    list_caveats,
    list_required_fixes,
)

FRAME = State("frame", create_frame_jobs, record_frame)
PLAN = State("plan", create_plan_jobs, record_plan)
AUDIT = State("audit", create_audit_jobs, record_audit)
SELF_AUDIT = State("self-audit", create_self_audit_jobs, record_audit)
ADJUDICATE = State("adjudicate", create_adjudication_jobs, record_adjudication)
PRIDE_GATE = State("pride-gate", create_self_assessment_jobs, record_self_assessment)
APPROVE = State("approve", create_approval_jobs, record_approvals)
IMPLEMENT = State("implement", create_implement_jobs, record_implementation)
BUILT = State("built")
REVIEW = State("review", create_review_jobs, record_review)
SELF_REVIEW = State("self-review", create_self_review_jobs, record_review)
TWEAK = State("tweak", create_tweak_jobs, record_tweaks)
TWEAKED = State("tweaked")
RECHECK = State("recheck", create_recheck_jobs, record_recheck)
REPORT = State("report", create_original_grader_jobs, record_remaining_comments)

SHIP = End("SHIP", create_publish_jobs, code=Code.PASSED)
SHIP_WITH_NOTES = End("SHIP-WITH-NOTES", create_publish_jobs, code=Code.PASSED)
FIX_FIRST = End("FIX-FIRST", create_publish_jobs)
BLOCKED = End("BLOCKED", create_publish_jobs)

AUTHOR_STATES = (FRAME, PLAN, ADJUDICATE, PRIDE_GATE, IMPLEMENT, TWEAK)

GRAPH = Graph(
    Edge(AUTHOR_STATES, BLOCKED, when=find_author_failure),
    # Plan.
    Edge(FRAME, PLAN),
    Edge(PLAN, AUDIT, charge=Charge("audits", spent=PRIDE_GATE)),
    Edge(AUDIT, SELF_AUDIT, when=has_no_review_result),
    Edge((AUDIT, SELF_AUDIT), ADJUDICATE),
    Edge(
        ADJUDICATE, APPROVE, when=has_pending_approvals, charge=Charge("questions", spent=IMPLEMENT)
    ),
    Edge(ADJUDICATE, IMPLEMENT, when=has_amended_deviation),
    Edge(ADJUDICATE, IMPLEMENT, when=has_pending_steps),
    Edge(ADJUDICATE, BUILT, when=is_plan_locked),
    Edge(ADJUDICATE, AUDIT, when=needs_second_audit, charge=Charge("audits", spent=PRIDE_GATE)),
    Edge(ADJUDICATE, PRIDE_GATE),
    # Build.
    Edge(PRIDE_GATE, APPROVE, when=has_pending_approvals),
    Edge(APPROVE, BLOCKED, when=find_rejected_plan),
    Edge((PRIDE_GATE, APPROVE), IMPLEMENT),
    Edge(IMPLEMENT, AUDIT, when=can_audit_deviation, charge=Charge("audits", spent=BUILT)),
    Edge(IMPLEMENT, APPROVE, when=has_pending_approvals, charge=Charge("questions", spent=BUILT)),
    Edge(IMPLEMENT, BUILT),
    Edge((BUILT, TWEAKED), BLOCKED, when=find_empty_build),
    # Review and tweak.
    Edge(BUILT, REVIEW, charge=Charge("reviews", spent=REPORT)),
    Edge(REVIEW, SELF_REVIEW, when=has_no_review_result),
    Edge((REVIEW, SELF_REVIEW), TWEAK, when=needs_tweaks, charge=Charge("tweaks", spent=REPORT)),
    Edge((REVIEW, SELF_REVIEW), REPORT),
    Edge(TWEAK, TWEAK, when=has_regression, charge=Charge("tweaks", spent=TWEAKED)),
    Edge(TWEAK, TWEAKED),
    Edge(TWEAKED, IMPLEMENT, when=needs_rebuild, charge=Charge("rebuilds", spent=REPORT)),
    Edge(TWEAKED, REPORT),
    # Choose the verdict.
    Edge(REPORT, FIX_FIRST, when=list_required_fixes),
    Edge(REPORT, SHIP_WITH_NOTES, when=list_caveats),
    Edge(REPORT, SHIP),
    # Retry.
    *iter_reentry_edges(BLOCKED, AUTHOR_STATES),
    Edge(FIX_FIRST, RECHECK, when=has_failing_checks),
    Edge(RECHECK, REPORT),
    budgets=[
        Budget("audits", 2, cap=2),
        Budget("reviews", 1, cap=1),
        Budget("tweaks", 2, cap=2),
        Budget("rebuilds", 1, cap=1),
        Budget("dispatch-retries", 1, cap=1),
        RETRIES,
        Budget("questions", 3),
    ],
)
