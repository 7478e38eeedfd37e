"""Offers the tools through the Model Context Protocol."""

from collections.abc import Callable
from functools import wraps
from importlib.metadata import version

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from relook.application.client import Client
from relook.engine.errors import RelookError
from relook.mcp_server.tools import Tools


def create_server(client: Client) -> MCPServer:
    """Return a server for the repository at the root of which `client` is."""
    server = MCPServer("relook", version=version("relook"), log_level="WARNING")
    tools = Tools(client)
    reading = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    for reader in (tools.get_status, tools.get_report, tools.list_runs):
        server.add_tool(_translate_errors(reader), annotations=reading)
    writing = ToolAnnotations(destructive_hint=False)  # Each can be undone or resumed.
    for writer in (tools.start_run, tools.dismiss_finding, tools.cancel_run):
        server.add_tool(_translate_errors(writer), annotations=writing)
    return server


def _translate_errors(tool: Callable[..., object]) -> Callable[..., object]:
    """Return `tool` with errors that the agent can read. The SDK hides all but `ToolError`."""

    @wraps(tool)
    def call_tool(**arguments: object) -> object:
        try:
            return tool(**arguments)
        except RelookError as error:
            raise ToolError(error.format_message()) from error
        except OSError as error:
            raise ToolError(f"{error} [os-error]") from error

    return call_tool
