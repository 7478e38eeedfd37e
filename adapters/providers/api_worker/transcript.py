"""The stored state of a conversation, from which a later attempt continues it."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from relook.adapters.filesystem import write_atomically

FILE_NAME = "conversation.json"
REMOVED_RESULT = "[Removed to fit the context window. Repeat the call if you need its result.]"


class Transcript(BaseModel):
    """`messages` starts with the prompt, and then alternates between responses and requests."""

    messages: list[ModelMessage]
    has_tools: bool
    input_token_count: int = 0  # Of the latest request. The next one must be larger.

    @classmethod
    def read_file(cls, directory: Path) -> Self:
        return cls.model_validate_json((directory / FILE_NAME).read_bytes())

    def write_file(self, directory: Path) -> None:
        write_atomically(directory / FILE_NAME, self.model_dump_json().encode())

    def get_prompt(self) -> str:
        """Return the text that follows the system prompt."""
        return next(
            str(part.content) for part in self.messages[0].parts if isinstance(part, UserPromptPart)
        )

    def get_reply(self) -> str | None:
        """Return the text of the model's final response, or None if it has not given one."""
        message = self.messages[-1]
        if isinstance(message, ModelResponse) and not message.tool_calls:
            return message.text or ""
        return None

    def list_pending_calls(self) -> list[ToolCallPart]:
        """Return the tool calls of the latest response that have no result."""
        match self.messages[-2:]:
            case [_, ModelResponse() as response]:
                return response.tool_calls
            case [ModelResponse() as response, ModelRequest() as request]:
                return response.tool_calls[len(request.parts) :]
        return []

    def append_part(self, part: ModelRequestPart) -> None:
        """Add `part` to the next request."""
        if isinstance(request := self.messages[-1], ModelRequest):
            request.parts = [*request.parts, part]
        else:
            self.messages.append(ModelRequest([part]))

    def remove_old_results(self) -> bool:
        """Remove the older half of the tool results, by length, and return whether any was removed.

        The results in the next request stay, since they count as read but the model has yet to see
        them.
        """
        results: list[ToolReturnPart[Any, Any]] = [
            part
            for message in self.messages[:-1]
            for part in message.parts
            if isinstance(part, ToolReturnPart) and len(str(part.content)) > len(REMOVED_RESULT)
        ]
        excess_length = sum(len(str(result.content)) for result in results) / 2
        for result in results:
            if excess_length <= 0:
                break
            excess_length -= len(str(result.content))
            result.content = REMOVED_RESULT
        self.input_token_count = 0
        return bool(results)
