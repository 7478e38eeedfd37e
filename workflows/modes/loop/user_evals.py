"""Builds the user's eval suite from the evals file and the command's options."""

import glob
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from relook.engine.errors import InvalidRequestError
from relook.engine.values import replace_fields
from relook.workflows.core.input_files import parse_toml, read_text
from relook.workflows.core.replies import describe_validation_error
from relook.workflows.modes.loop.evals import Eval, EvalSuite, RiskTier, get_highest_tier


def read_evals(path: Path, repository_root: Path) -> EvalSuite:
    """Read the TOML file at `path`. If it is in `repository_root`, the suite also freezes it."""
    suite = parse_toml(EvalSuite, read_text(path), str(path))
    if not suite.eval:
        raise InvalidRequestError(
            f"{path} has no evals; add an [[eval]] table with an id and a command", code="no-evals"
        )
    resolved_path = path.resolve()
    if not resolved_path.is_relative_to(repository_root):
        return suite
    pattern = f"/{glob.escape(resolved_path.relative_to(repository_root).as_posix())}"
    return replace_fields(suite, frozen=(*suite.frozen, pattern))


def apply_flags(
    suite: EvalSuite, checks: Sequence[str], risk: str | None, editable: Sequence[str]
) -> EvalSuite:
    """Return `suite` with a hard eval for each of `checks`, and with `risk` and `editable` added.

    Raises `InvalidRequestError` if the result is invalid.
    """
    try:
        check_evals = [
            Eval(id=f"check-{number}", command=command) for number, command in enumerate(checks, 1)
        ]
        return suite.replace_and_validate(
            eval=[*suite.eval, *check_evals],
            risk=get_highest_tier(suite.risk, RiskTier(risk) if risk else None),
            editable=[*suite.editable, *editable],
        )
    except ValidationError as error:
        details = "; ".join(describe_validation_error(error))
        raise InvalidRequestError(
            f"the evals and flags are invalid together: {details}", code="invalid-value"
        ) from None
