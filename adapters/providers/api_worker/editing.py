"""The tools that change the working tree. Their docstrings are for the model."""

from relook.adapters.providers.api_worker.tree import ToolError, WorkingTree


class EditingTools:
    def __init__(self, tree: WorkingTree) -> None:
        self._tree = tree

    def write_file(self, path: str, content: str) -> str:
        """Create a file, or replace all of its content."""
        self._tree.write_bytes(self._tree.resolve_path(path), content.encode())
        return f"Wrote {path}."

    def replace_text(self, path: str, old_text: str, new_text: str) -> str:
        """Replace `old_text`, which must occur exactly once in the file, with `new_text`."""
        resolved_path = self._tree.resolve_path(path)
        # Bytes are replaced, so the rest of the file keeps its encoding and line endings.
        content = self._tree.read_bytes(resolved_path)
        old_bytes, new_bytes = old_text.encode(), new_text.encode()
        has_only_crlf = 0 < content.count(b"\r\n") == content.count(b"\n")
        if has_only_crlf or (b"\r\n" in content and old_bytes not in content):
            old_bytes, new_bytes = map(_convert_to_crlf, (old_bytes, new_bytes))
        if not old_bytes or (match_count := content.count(old_bytes)) == 0:
            raise ToolError(f"`old_text` does not occur in {path}; copy it without line numbers")
        if match_count > 1:
            raise ToolError(f"`old_text` occurs {match_count} times in {path}; add nearby lines")
        self._tree.write_bytes(resolved_path, content.replace(old_bytes, new_bytes))
        return f"Edited {path}."

    def delete_file(self, path: str) -> str:
        """Delete a file."""
        self._tree.remove_file(path)
        return f"Deleted {path}."


def _convert_to_crlf(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
