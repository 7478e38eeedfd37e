"""Offers the tools that an access level allows, and runs the model's calls of them."""

import inspect
from collections.abc import Callable
from typing import Any, Literal, cast

from pydantic import TypeAdapter, ValidationError
from pydantic_ai.messages import ToolCallPart, ToolReturnPart
from pydantic_ai.tools import ToolDefinition

from relook.adapters.providers.api_worker.editing import EditingTools
from relook.adapters.providers.api_worker.read_only import ReadOnlyTools
from relook.adapters.providers.api_worker.shell import Shell
from relook.adapters.providers.api_worker.tree import ToolError, WorkingTree
from relook.adapters.providers.base import Access

INTERRUPTED_RESULT = (
    "You were interrupted, so this call may have run fully, partly or not at all."
    " Check its effect before you repeat it."
)


class Toolbox:
    """A tool is a method. Its name, signature and docstring are its definition."""

    def __init__(self, tree: WorkingTree, access: Access, shell: Shell | None) -> None:
        reader, editor = ReadOnlyTools(tree), EditingTools(tree)
        tools: list[Callable[..., str]] = [
            reader.read_file,
            reader.list_files,
            reader.search_files,
            reader.find_references,
        ]
        self._read_only_names = {tool.__name__ for tool in tools}
        if access is Access.EDIT:
            tools += [editor.write_file, editor.replace_text, editor.delete_file]
        if shell:
            tools.append(shell.run_command)
        self._tools = {tool.__name__: tool for tool in tools}
        # The adapter of a function validates its arguments, and then calls it.
        self._adapters: dict[str, TypeAdapter[str]] = {
            name: TypeAdapter(cast(Any, tool)) for name, tool in self._tools.items()
        }

    def list_definitions(self) -> list[ToolDefinition]:
        return [
            ToolDefinition(
                name=name,
                description=inspect.getdoc(tool),
                parameters_json_schema=self._adapters[name].json_schema(),
                strict=False,
            )
            for name, tool in self._tools.items()
        ]

    def run_call(self, call: ToolCallPart, *, may_have_run: bool = False) -> ToolReturnPart:
        """Return the result of `call`, or its error. A call with effects never runs twice."""
        outcome: Literal["success", "failed"] = "success"
        if may_have_run and call.tool_name not in self._read_only_names:
            content = INTERRUPTED_RESULT
        else:
            try:
                content = self._invoke_tool(call)
            except ToolError as error:
                content, outcome = str(error), "failed"
        text = content.encode(errors="replace").decode()  # A file name may not be valid UTF-8.
        return ToolReturnPart(call.tool_name, text, call.tool_call_id, outcome=outcome)

    def _invoke_tool(self, call: ToolCallPart) -> str:
        if call.tool_name not in self._adapters:
            raise ToolError(f"there is no such tool; the tools are {', '.join(self._tools)}")
        try:
            arguments = call.args_as_dict(raise_if_invalid=True)
        except ValueError, AssertionError:
            raise ToolError("the arguments are not a JSON object") from None
        # Models often pass null for an argument that they mean to omit.
        given_arguments = {name: value for name, value in arguments.items() if value is not None}
        try:
            return self._adapters[call.tool_name].validate_python(given_arguments)
        except ValidationError as error:
            messages = (f"{item['loc'][-1]}: {item['msg']}" for item in error.errors())
            raise ToolError(f"invalid arguments: {'; '.join(messages)}") from None
        except OSError as error:
            raise ToolError(error.strerror or str(error)) from None
        except ValueError as error:  # Such as a null byte in a path or a command.
            raise ToolError(str(error)) from None
