"""The parts that the two jobs which edit the eval suite share: writing it, and repairing it."""

from pydantic import ValidationError

from relook.workflows.core.context import AnyContext
from relook.workflows.core.replies import describe_validation_error, make_reply_error
from relook.workflows.editing.editor import EditResult
from relook.workflows.modes.loop.evals import EvalSuite

MAX_DIFF_LENGTH = 64 << 10


class SuiteEditResult(EditResult):
    """The complete suite that a worker proposes, and its edits to the grader files."""

    suite: EvalSuite
    diff: str


def apply_suite_changes(suite: EvalSuite, **changes: object) -> EvalSuite:
    """Return `suite` with a worker's field `changes`. Rejects its reply if they are invalid."""
    try:
        return suite.replace_and_validate(**changes)
    except ValidationError as error:
        raise make_reply_error(*describe_validation_error(error)) from None


def format_diff(context: AnyContext, commit: str, tree: str) -> str:
    """Return the diff from `commit` to `tree`, truncated to `MAX_DIFF_LENGTH` characters."""
    diff = "".join(context.workspace.get_patches(commit, tree).values())
    omitted_count = len(diff) - MAX_DIFF_LENGTH
    if omitted_count <= 0:
        return diff
    return f"{diff[:MAX_DIFF_LENGTH]}\n[{omitted_count:,} more characters are not shown]"
