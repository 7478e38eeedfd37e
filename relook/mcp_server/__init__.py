"""`relook mcp`: the tools with which a coding agent starts and follows runs."""

from relook.adapters.extras import require_extra
from relook.application.client import Client
lazy from relook.mcp_server.server import create_server


def serve_stdio(client: Client) -> None:
    """Serve the repository at the root of which `client` is, until stdin is closed."""
    require_extra("mcp", "mcp")
    create_server(client).run("stdio")
