"""A persistent index of source files, keyed by blob id, so every commit and clone shares it.

A full-text table has the words of every code file. Parsing is much slower than that, so a file's
outline is added only when a search reaches the file. No answer depends on what was stored before.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

from relook.adapters.filesystem import acquire_file_lock
from relook.adapters.git.encodings import convert_to_utf8
from relook.adapters.git.workspace import Workspace
from relook.adapters.symbols.languages import get_grammar, is_code_path
from relook.adapters.symbols.outline import IDENTIFIER, Definition, Outline, extract_outline

MAX_INDEX_BYTES = 512 << 20  # A larger index is deleted before its next use.
MAX_SOURCE_BYTES = 512 << 10  # Larger files are nearly always generated.
MAX_MATCH_COUNT = 200  # Words that more files have identify nothing.

_FORMAT_VERSION = 1  # Increase it when the schema, a grammar or a query changes.
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS blobs (id INTEGER PRIMARY KEY, blob TEXT NOT NULL UNIQUE);
    CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
        text, content='', detail=none, columnsize=0, tokenize="ascii tokenchars '_'"
    );
    CREATE TABLE IF NOT EXISTS outlines (key TEXT PRIMARY KEY, outline TEXT NOT NULL);
"""


class SymbolIndex:
    """Searches the code files of `commit`. `query_index` creates one."""

    def __init__(self, connection: sqlite3.Connection, workspace: Workspace, commit: str) -> None:
        self._connection = connection
        self._workspace = workspace
        self._matches: dict[str, frozenset[str] | None] = {}
        self._outlines: dict[str, Outline] = {}
        self.blobs_by_path = {
            entry.path: entry.blob
            for entry in workspace.list_files(commit)
            if entry.kind == "file" and entry.size <= MAX_SOURCE_BYTES and is_code_path(entry.path)
        }

    def find_paths(self, text: str) -> frozenset[str] | None:
        """Return the files that have every word of `text`, ignoring case.

        Returns None if there are more than `MAX_MATCH_COUNT`.
        """
        if text not in self._matches:
            self._matches[text] = self._search_words(IDENTIFIER.findall(text))
        return self._matches[text]

    def get_outlines(self, blobs_by_path: Mapping[str, str]) -> dict[str, Outline]:
        """Return the outline of each file, parsing those that the index lacks."""
        keys = {path: _get_outline_key(path, blob) for path, blob in blobs_by_path.items()}
        if unloaded_keys := [key for key in keys.values() if key not in self._outlines]:
            self._load_outlines(unloaded_keys)
        missing_paths = [path for path, key in keys.items() if key not in self._outlines]
        contents = self._workspace.read_blobs(blobs_by_path[path] for path in missing_paths)
        for path, content in zip(missing_paths, contents, strict=True):
            outline = self._outlines[keys[path]] = extract_outline(content, get_grammar(path))
            self._connection.execute(
                "INSERT OR REPLACE INTO outlines VALUES (?, ?)",
                (keys[path], json.dumps(outline, separators=(",", ":"))),
            )
        return {path: self._outlines[key] for path, key in keys.items()}

    def _load_outlines(self, keys: list[str]) -> None:
        rows = self._connection.execute(
            "SELECT key, outline FROM outlines WHERE key IN (SELECT value FROM json_each(?))",
            (json.dumps(keys),),
        )
        for key, text in rows:
            definitions, references = json.loads(text)
            self._outlines[key] = Outline(list(map(Definition._make, definitions)), references)

    def _search_words(self, words: list[str]) -> frozenset[str] | None:
        if not words:
            return frozenset()
        if len(words) > 1:
            # Each word alone is usually looked up too, so this saves a query.
            path_sets = [found for found in map(self.find_paths, words) if found is not None]
            if len(path_sets) == len(words):
                return frozenset.intersection(*path_sets)
        paths_by_row_id, paths = self._paths_by_row_id, list[str]()
        query = " AND ".join(f'"{word}"' for word in words)
        with closing(self._connection.execute("SELECT rowid FROM words(?)", (query,))) as rows:
            for (row_id,) in rows:
                paths += paths_by_row_id.get(row_id, ())
                if len(paths) > MAX_MATCH_COUNT:
                    return None
        return frozenset(paths)

    @cached_property
    def _paths_by_row_id(self) -> dict[int, list[str]]:
        """The files of the commit, by their row in `words`. Reading it indexes the new ones."""
        paths_by_blob = defaultdict(list)
        for path, blob in self.blobs_by_path.items():
            paths_by_blob[blob].append(path)
        row_ids = dict(
            self._connection.execute(
                "SELECT blob, blobs.id FROM json_each(?) JOIN blobs ON blob = value",
                (json.dumps(list(paths_by_blob)),),
            )
        )
        row_ids |= self._add_blobs([blob for blob in paths_by_blob if blob not in row_ids])
        return {row_id: paths_by_blob[blob] for blob, row_id in row_ids.items()}

    def _add_blobs(self, blobs: list[str]) -> Iterable[tuple[str, int | None]]:
        for blob, content in zip(blobs, self._workspace.read_blobs(blobs), strict=True):
            cursor = self._connection.execute("INSERT INTO blobs (blob) VALUES (?)", (blob,))
            text = convert_to_utf8(content).decode("utf-8-sig", errors="replace")
            self._connection.execute(
                "INSERT INTO words (rowid, text) VALUES (?, ?)", (cursor.lastrowid, text)
            )
            yield blob, cursor.lastrowid


def query_index[ResultT](
    directory: Path | None,
    workspace: Workspace,
    commit: str,
    query: Callable[[SymbolIndex], ResultT],
) -> ResultT:
    """Return the result of `query` on the index in `directory`, under its exclusive lock.

    A temporary index answers if `directory` is None or read-only, or its index is corrupt. A
    corrupt index is deleted.
    """

    def run_query(database_path: Path | str) -> ResultT:
        with closing(sqlite3.connect(database_path)) as connection, connection:
            connection.executescript(_SCHEMA)
            return query(SymbolIndex(connection, workspace, commit))

    if directory:
        with suppress(OSError):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            with acquire_file_lock(directory / "index.lock"):
                if sum(file.stat().st_size for file in directory.iterdir()) > MAX_INDEX_BYTES:
                    _delete_databases(directory)
                try:
                    return run_query(directory / f"index-{_FORMAT_VERSION}.sqlite")
                except sqlite3.DatabaseError, json.JSONDecodeError:
                    _delete_databases(directory)
    return run_query("")  # SQLite deletes a database without a name when it is closed.


def _delete_databases(directory: Path) -> None:
    for file in list(directory.glob("index-*.sqlite*")):
        file.unlink()


def _get_outline_key(path: str, blob: str) -> str:
    grammar = get_grammar(path)
    return f"{blob} {grammar.name if grammar else ''}"
