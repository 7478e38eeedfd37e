"""The states, edges and budgets of the `eval` mode."""

from relook.engine.budgets import RETRIES
from relook.engine.graph import Edge, End, Graph, State
from relook.engine.status import Code
from relook.workflows.modes.eval import stages

REVIEW = State("review", stages.create_review_jobs)
VERIFY = State("verify", stages.create_verification_jobs)
JUDGE = State("judge", stages.create_judge_jobs)

REPORTED = End("reported", code=Code.PASSED)
INCOMPLETE = End("incomplete")

GRAPH = Graph(
    Edge(REVIEW, VERIFY),
    Edge(VERIFY, JUDGE),
    Edge(JUDGE, INCOMPLETE, when=stages.find_failed_cases),
    Edge(JUDGE, REPORTED),
    budgets=[RETRIES],
)
