"""Lists the questions that a run waits on, and stores their answers."""

import time
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from relook.application.options import describe_invalid_fields
from relook.application.stored_run import open_run, open_run_for_writing
from relook.engine.errors import InvalidRequestError
from relook.engine.jobs import Question, get_result_adapter, get_type_arguments
from relook.engine.run_directory import RunDirectory


class PendingQuestion(NamedTuple):
    """A question that a run waits on."""

    id: str  # Unique within the run.
    type_name: str  # Such as "approval".
    text: str  # The question as the command line shows it.
    details: dict[str, Any]  # The other fields of its type, such as an approval's `subject`.
    answer_schema: dict[str, Any]  # The JSON Schema of a valid answer.


def list_pending_questions(run_directory: RunDirectory) -> list[PendingQuestion]:
    with open_run(run_directory) as (_, run):
        questions = run.list_questions()
    return [
        PendingQuestion(
            id=question_id,
            type_name=question.type_name,
            text=question.text,
            details=question.model_dump(mode="json", exclude={"text"}),
            answer_schema=get_result_adapter(type(question)).json_schema(),
        )
        for question_id, question in questions.items()
    ]


def find_question(
    run_directory: RunDirectory, answer_type: type, question_id: str | None = None
) -> tuple[str, Question[Any]]:
    """Return the id and the job of the first pending question that matches.

    If `answer_type` is a model class, it must be the question's result type. Raises
    `InvalidRequestError` if no question matches.
    """
    with open_run(run_directory) as (_, run):
        questions = run.list_questions()
    for key, question in questions.items():
        result_type = get_type_arguments(type(question))[-1]
        is_other_model = issubclass(answer_type, BaseModel) and answer_type is not result_type
        if question_id in (None, key) and not is_other_model:
            return key, question
    message = f"run {run.id} is not waiting for that answer"
    if questions:
        message += f"; its question is: {next(iter(questions.values())).text}"
    raise InvalidRequestError(message, code="question-not-pending")


def parse_answer(question: Question[Any], answer: object) -> object:
    """Convert `answer` to the result type of `question`, or raise `InvalidRequestError`."""
    try:
        return get_result_adapter(type(question)).validate_python(answer)
    except ValidationError as error:
        raise InvalidRequestError(
            f"invalid answer to the {question.type_name} question:"
            f" {describe_invalid_fields(error)}",
            code="invalid-answer",
        ) from None


def store_answer(run_directory: RunDirectory, question_id: str, answer: object) -> None:
    """Complete a pending question with a valid `answer`. The caller holds the run's lock."""
    with open_run_for_writing(run_directory) as (_, run):
        run.complete_job(question_id, run.list_questions()[question_id], answer, time.time())
        # The open session ends the status `waiting`, even if no driver follows.
        run.store.begin_session(time.time())
        run.store.commit_transaction()
