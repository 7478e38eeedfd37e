"""The loop of one conversation: request a response, run its tool calls, and save each step."""

from dataclasses import replace

from pydantic_ai.messages import ModelRequest, ModelResponse, SystemPromptPart, UserPromptPart

from relook.adapters.process.supervisor import sync_file_system
from relook.adapters.providers.api.worker_config import WorkerConfig
from relook.adapters.providers.api_worker.client import ModelClient, get_raw_finish_reason
from relook.adapters.providers.api_worker.errors import (
    ContextWindowExceeded,
    PromptTruncated,
    ToolsUnsupported,
)
from relook.adapters.providers.api_worker.events import write_event
from relook.adapters.providers.api_worker.prompts import TaskPrompt
from relook.adapters.providers.api_worker.tools import Toolbox
from relook.adapters.providers.api_worker.transcript import Transcript
from relook.adapters.providers.api_worker.truncation import verify_prompt_was_read
from relook.adapters.providers.base import Access
from relook.engine.failures import Failure, Kind

MAX_REQUEST_COUNT = 200  # For each attempt. It ends a model's endless loop.
MAX_TRUNCATED_CALL_COUNT = 2
# What some compatible servers send instead of `stop`. pydantic-ai does not map them.
STOP_REASON_ALIASES = frozenset({"eos", "eos_token", "end_turn", "stop_sequence"})
TRUNCATED_CALL_PROMPT = (
    "Your response exceeded the output limit and was discarded, so none of its tool calls ran."
    " Make smaller calls."
)


class ModelConversation:
    def __init__(
        self, config: WorkerConfig, client: ModelClient, toolbox: Toolbox, prompt: TaskPrompt
    ) -> None:
        self._config = config
        self._client = client
        self._toolbox = toolbox
        self._prompt = prompt
        self._truncated_call_count = 0
        if config.is_continued:  # The transcript shows what to do next, so it needs no prompt.
            self._transcript = Transcript.read_file(config.transcript_directory)
            self._prompt = replace(prompt, text=self._transcript.get_prompt())
        else:
            self._transcript = self._create_transcript(has_tools=config.has_tools)

    async def run_turns(self) -> str:
        """Return the text of the model's final response, or raise `Failure`."""
        # Calls run in order and each result is saved, so only the first pending one can have begun.
        for call in self._transcript.list_pending_calls()[:1]:
            self._transcript.append_part(self._toolbox.run_call(call, may_have_run=True))
        for _ in range(MAX_REQUEST_COUNT):
            self._save_transcript(syncs_run=True)
            for call in self._transcript.list_pending_calls():
                self._transcript.append_part(self._toolbox.run_call(call))
                self._save_transcript(syncs_run=self._config.access is not Access.READ)
            if (reply := self._transcript.get_reply()) is not None:
                if self._config.checks_truncation:
                    self._client.validate_budget()
                    await verify_prompt_was_read(self._client, self._transcript)
                return reply
            self._client.validate_budget()
            await self._run_turn()
        raise Failure(Kind.CRASH, f"the model gave no reply in {MAX_REQUEST_COUNT} requests")

    async def _run_turn(self) -> None:
        """Add the model's response to the transcript, or prepare a request that may get one."""
        transcript = self._transcript
        try:
            response = await self._client.request_response(
                transcript.messages, has_tools=transcript.has_tools
            )
            self._validate_context(response)
        except ContextWindowExceeded:
            if not transcript.remove_old_results():
                raise
        except ToolsUnsupported:
            if not transcript.has_tools:
                raise
            self._transcript = self._create_transcript(has_tools=False)
        else:
            self._record_response(response)

    def _validate_context(self, response: ModelResponse) -> None:
        if get_raw_finish_reason(response) == "model_context_window_exceeded":
            raise ContextWindowExceeded("the response filled the context window")
        has_not_grown = 0 < response.usage.input_tokens <= self._transcript.input_token_count
        if self._config.checks_truncation and has_not_grown:
            raise PromptTruncated(response.usage.input_tokens)

    def _record_response(self, response: ModelResponse) -> None:
        match response.finish_reason:
            case "content_filter":
                raise Failure(Kind.REFUSAL, "the model or a safety filter refused the request")
            case "length":
                self._handle_truncated_response(response)
            case "error" | None if get_raw_finish_reason(response) not in STOP_REASON_ALIASES:
                raise Failure(Kind.CRASH, f"the response failed: {response.provider_details}")
            case _:
                self._transcript.messages.append(response)
                self._transcript.input_token_count = response.usage.input_tokens

    def _handle_truncated_response(self, response: ModelResponse) -> None:
        if response.tool_calls and self._truncated_call_count < MAX_TRUNCATED_CALL_COUNT:
            self._truncated_call_count += 1
            self._transcript.append_part(UserPromptPart(TRUNCATED_CALL_PROMPT))
            return
        write_event("reply", text=response.text or "")  # The driver keeps its complete findings.
        raise Failure(Kind.BAD_REPLY, "the reply exceeded the output token limit; make it shorter")

    def _create_transcript(self, *, has_tools: bool) -> Transcript:
        if not has_tools and self._config.access is Access.EDIT:
            raise ToolsUnsupported(f"{self._config.model} has no tools")
        request = ModelRequest(
            [
                SystemPromptPart(self._prompt.build_instructions(has_tools=has_tools)),
                UserPromptPart(self._prompt.text if has_tools else self._prompt.attach_files()),
            ]
        )
        return Transcript(messages=[request], has_tools=has_tools)

    def _save_transcript(self, *, syncs_run: bool) -> None:
        """With `syncs_run`, first make the edits and the events so far survive a power failure."""
        if syncs_run:
            sync_file_system(str(self._config.transcript_directory))
        self._transcript.write_file(self._config.transcript_directory)
