"""Continues a provider's conversation across the attempts of one job, on this machine.

Each attempt has a `ConversationRecord`, which is written before its launch and completed with its
response. A transcript is removed as soon as no attempt can continue it.
"""

import sqlite3
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from relook.adapters.filesystem import write_atomically
from relook.adapters.process.attempt_directory import ATTEMPTS_DIRECTORY_NAME, AttemptDirectory
from relook.adapters.process.exits import was_killed
from relook.adapters.providers.base import Conversation, Provider, ProviderOutput
from relook.adapters.providers.transcripts import PrivateStore, TranscriptStore
from relook.engine.failures import CONTINUABLE_KINDS, Failure, Kind
from relook.engine.ports import ProcessExit
from relook.engine.usage import Usage
from relook.engine.values import Value, replace_fields

CONTINUATION_PROMPT = """\
You were interrupted. Continue the same task from where you stopped, and do not repeat finished \
work. The working directory is as you left it, but no process that you started is still running. \
Your last tool call may have run fully, partly or not at all, so check its effect before you \
repeat it. End with the complete reply that the task asks for, covering all of your work, even if \
you had already given it.
"""
_PRIVATE_STORE_NAME = "transcript"  # In the directory of a conversation's first attempt.


class ConversationRecord(Value):
    id: str
    store: TranscriptStore
    input_digest: str  # An attempt with other inputs starts a new conversation.
    earlier_attempt_ids: tuple[str, ...] = ()  # Oldest first.
    # The provider's latest report of usage, before this attempt and after it.
    initial_usage: Usage = Usage()
    final_usage: Usage = Usage()
    can_continue: bool = False

    def list_transcript_paths(self) -> list[Path]:
        return self.store.list_paths(self.id)

    def remove_transcript(self) -> None:
        """Remove the transcript if that is possible. `gc` tries again."""
        with suppress(OSError, sqlite3.Error):
            self.store.remove_transcript(self.id)


class AttemptConversation:
    """The part of a conversation that the attempt in `directory` adds."""

    def __init__(self, directory: AttemptDirectory, provider: Provider) -> None:
        self._directory = directory
        self._provider = provider

    def begin_conversation(
        self,
        interrupted_attempt_id: str | None,
        input_digest: str,
        is_tree_intact: Callable[[str], bool],
    ) -> Conversation | None:
        """Continue the conversation of `interrupted_attempt_id` if possible, or else start one.

        `is_tree_intact` takes the id of the conversation's first attempt. Returns None if the
        provider cannot continue conversations.
        """
        self._directory.continuation_marker.unlink(missing_ok=True)
        if interrupted_attempt_id and (
            previous := read_record(_get_sibling(self._directory, interrupted_attempt_id))
        ):
            first_id = next(iter(previous.earlier_attempt_ids), interrupted_attempt_id)
            if (
                previous.can_continue
                and previous.input_digest == input_digest
                and is_tree_intact(first_id)
                and previous.list_transcript_paths()
            ):
                return self._continue_conversation(interrupted_attempt_id, previous)
            previous.remove_transcript()
        return self._start_conversation(input_digest)

    def end_conversation(self, output: ProviderOutput, process_exit: ProcessExit) -> ProviderOutput:
        """Return `output` with the evidence of all attempts, and the usage of only this one.

        The result does not depend on the transcript, so the call is safe to repeat.
        """
        if (record := read_record(self._directory)) is None:
            return output
        is_continued = bool(record.earlier_attempt_ids)
        reported_id = output.conversation_id or record.id
        is_replaced = is_continued and reported_id != record.id
        has_turns = (is_continued or output.has_model_output) and not is_replaced
        record = replace_fields(
            record,
            id=reported_id,
            final_usage=output.usage if output.usage.tokens else record.initial_usage,
            can_continue=has_turns and _was_interrupted(output.failure, process_exit),
        )
        self._write_record(record)
        if not record.can_continue:
            record.remove_transcript()
        if not is_continued:
            return output
        if is_replaced:  # Its model has not seen the task.
            failure = _make_rejection(f"the provider started conversation {reported_id} instead")
            return ProviderOutput(failure=failure, usage=output.usage)
        if output.failure and not record.can_continue and not output.has_model_output:
            output = replace(output, failure=_reclassify_rejection(output.failure))
        if self._provider.reports_cumulative_usage:
            output = replace(output, usage=_subtract_usage(output.usage, record.initial_usage))
        return self._join_evidence(output, record)

    def list_earlier_attempt_ids(self) -> tuple[str, ...]:
        record = read_record(self._directory)
        return record.earlier_attempt_ids if record else ()

    def _start_conversation(self, input_digest: str) -> Conversation | None:
        store = self._provider.get_transcript_store(self._directory.path / _PRIVATE_STORE_NAME)
        if store is None:
            return None
        if isinstance(store, PrivateStore):
            store.directory.mkdir(mode=0o700, exist_ok=True)
        record = ConversationRecord(id=str(uuid.uuid4()), store=store, input_digest=input_digest)
        self._write_record(record)
        return Conversation(record.id, store)

    def _continue_conversation(self, attempt_id: str, previous: ConversationRecord) -> Conversation:
        self._write_record(
            replace_fields(
                previous,
                earlier_attempt_ids=(*previous.earlier_attempt_ids, attempt_id),
                initial_usage=previous.final_usage,
                can_continue=False,
            )
        )
        write_atomically(self._directory.continuation_marker, b"")
        return Conversation(previous.id, previous.store, is_continued=True)

    def _join_evidence(self, output: ProviderOutput, record: ConversationRecord) -> ProviderOutput:
        """No provider repeats the events of earlier attempts, so they are parsed again."""
        outputs = [
            *(
                self._provider.parse_output(_get_sibling(self._directory, attempt_id), None)
                for attempt_id in record.earlier_attempt_ids
            ),
            output,
        ]
        commands = [command for part in outputs for command in part.commands or ()]
        file_reads = [file_read for part in outputs for file_read in part.file_reads or ()]
        return replace(
            output,
            commands=None if output.commands is None else commands,
            file_reads=None if output.file_reads is None else file_reads,
            search_patterns=[*part.search_patterns for part in outputs],
        )

    def _write_record(self, record: ConversationRecord) -> None:
        write_atomically(self._directory.conversation, record.model_dump_json().encode())


def read_record(directory: AttemptDirectory) -> ConversationRecord | None:
    """Return the record of the attempt in `directory`, or None if it has no valid one."""
    try:
        record = ConversationRecord.model_validate_json(directory.conversation.read_bytes())
    except FileNotFoundError, ValidationError:
        return None
    if not isinstance(record.store, PrivateStore):
        return record
    # In a run that was moved or copied, the stored path is outside the run directory.
    first_id = next(iter(record.earlier_attempt_ids), directory.path.name)
    store = PrivateStore(directory=_get_sibling(directory, first_id).path / _PRIVATE_STORE_NAME)
    return replace_fields(record, store=store)


def list_records(run_path: Path) -> list[ConversationRecord]:
    """Return one record for each conversation that the run in `run_path` has started."""
    directories = map(AttemptDirectory, sorted((run_path / ATTEMPTS_DIRECTORY_NAME).glob("*")))
    records = filter(None, map(read_record, directories))
    return [record for record in records if not record.earlier_attempt_ids]


def _get_sibling(directory: AttemptDirectory, attempt_id: str) -> AttemptDirectory:
    return AttemptDirectory(directory.path.with_name(attempt_id))


def _was_interrupted(failure: Failure | None, process_exit: ProcessExit) -> bool:
    if failure is None or failure.kind not in CONTINUABLE_KINDS:
        return False
    # The conversation itself may have caused any other crash, as when it exceeds the context.
    return failure.kind != Kind.CRASH or was_killed(process_exit)


def _reclassify_rejection(failure: Failure) -> Failure:
    """Spare the retry of a continuation that failed before the model's first response."""
    if failure.kind not in (Kind.CRASH, Kind.BAD_REPLY):
        return failure
    return _make_rejection(failure.detail)


def _make_rejection(cause: str) -> Failure:
    return Failure(Kind.INTERRUPTED, f"the conversation could not be continued ({cause})")


def _subtract_usage(total: Usage, earlier: Usage) -> Usage:
    differences = {
        name: max(0, amount - (getattr(earlier, name) or 0))
        for name, amount in total
        if amount is not None
    }
    return replace_fields(total, **differences)
