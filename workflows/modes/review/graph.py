"""The states, edges and budgets of the `review` mode."""

from relook.engine.budgets import RETRIES
from relook.engine.graph import Edge, End, Graph, State
from relook.engine.status import Code
from relook.workflows.modes.review import outcomes, reviewing, verifying

REVIEW = State("review", reviewing.create_review_jobs, reviewing.record_reviews)
VERIFY = State("verify", verifying.create_verification_jobs, verifying.record_verdicts)

PASSED = End("passed", code=Code.PASSED)
NOTHING_TO_REVIEW = End("nothing-to-review", code=Code.PASSED)
FAILED = End("failed")
INCOMPLETE = End("incomplete")

GRAPH = Graph(
    Edge(REVIEW, NOTHING_TO_REVIEW, when=outcomes.has_empty_scope),
    Edge(REVIEW, VERIFY),
    Edge(VERIFY, INCOMPLETE, when=outcomes.find_coverage_gap),
    Edge(VERIFY, FAILED, when=outcomes.find_blocking_findings),
    Edge(VERIFY, PASSED),
    Edge(INCOMPLETE, REVIEW, when=outcomes.has_retryable_gap),
    budgets=[RETRIES],
)
