"""`relook answer`, which answers any question of any mode."""

import json

import click

from relook.cli.options import run_argument
from relook.cli.output import create_client, print_stdout
from relook.cli.run_commands import continue_run
from relook.engine.errors import InvalidRequestError


@click.command("answer")
@run_argument
@click.option("--json", "answer_json", metavar="VALUE", help="The answer.")
@click.option("--question", "question_id", metavar="ID", help="The question to answer. [the first]")
@click.option("--detach", is_flag=True, help="Continue in the background.")
def answer_command(
    reference: str | None, *, answer_json: str | None, question_id: str | None, detach: bool
) -> None:
    """Answer the question that a run is waiting on, and continue it.

    Without --json, it prints the pending questions and the JSON Schema of each answer.

    Example: relook answer --json '{"approved": true}'
    """
    if answer_json is None:
        questions = create_client().get_run(reference).list_questions()
        print_stdout(json.dumps([question._asdict() for question in questions], indent=2))
        return
    answer = _parse_answer(answer_json)
    continue_run(
        reference,
        lambda run, foreground: run.answer_question(
            answer, question_id=question_id, foreground=foreground
        ),
        detach=detach,
        as_json=False,
    )


def _parse_answer(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(
            f"--json is not valid JSON: {error}. A string needs double quotes, as in '\"yes\"'",
            code="invalid-answer",
        ) from None
