"""The archive in which a host returns an attempt's response, output and edits."""

import shutil
import tarfile
from pathlib import Path, PurePosixPath

from relook.adapters.cluster.messages import decode_message, encode_message
from relook.adapters.executors.messages import (
    AgentRequest,
    AgentResponse,
    AttemptRequest,
    AttemptResponse,
    CommandResponse,
)
from relook.adapters.git import bundles
from relook.adapters.git.workspace import Workspace
from relook.adapters.process.attempt_directory import AttemptDirectory

_RESPONSE_NAME = "response.json"
_BUNDLE_NAME = "edits.bundle"
_LEFT_OUT_DIRECTORY_NAME = "left-out"  # Of the workspace: edits that git cannot store.


def write_result_archive(
    path: Path,
    request: AttemptRequest,
    response: AttemptResponse,
    directory: AttemptDirectory,
    workspace: Workspace,
) -> None:
    """Create the archive at `path`. Its directory also receives temporary files."""
    response_path = path.with_name(_RESPONSE_NAME)
    response_path.write_text(encode_message(response), encoding="utf-8")
    files = {file.name: file for file in (response_path, directory.stdout, directory.stderr)}
    if tree := _get_edited_tree(response):
        commit = workspace.create_commit(tree, request.commit, "Edits", 0)
        files[_BUNDLE_NAME] = path.with_name(_BUNDLE_NAME)
        bundles.create_bundle(workspace.git, files[_BUNDLE_NAME], [commit], [request.commit])
        for file in workspace.directory.glob(f"{_LEFT_OUT_DIRECTORY_NAME}/*"):
            files[f"{_LEFT_OUT_DIRECTORY_NAME}/{file.name}"] = file
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, file in files.items():
            if file.is_file() and not file.is_symlink():
                archive.add(file, name)


def read_result_archive(
    path: Path, request: AttemptRequest, directory: AttemptDirectory, workspace: Workspace
) -> AttemptResponse:
    """Restore the output in `directory` and the edits in `workspace`, and return the response."""
    response_path = path.with_name(_RESPONSE_NAME)
    bundle_path = path.with_name(_BUNDLE_NAME)
    # The archive never chooses a path outside these.
    destinations = {
        file.name: file for file in (response_path, bundle_path, directory.stdout, directory.stderr)
    }
    with tarfile.open(path, "r:gz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            left_out_name = f"{_LEFT_OUT_DIRECTORY_NAME}/{PurePosixPath(member.name).name}"
            destination = destinations.get(member.name, workspace.directory / left_out_name)
            destination.parent.mkdir(exist_ok=True)
            source = archive.extractfile(member)
            assert source
            with destination.open("wb") as file:
                shutil.copyfileobj(source, file)
    if bundle_path.exists():
        bundles.import_bundle(workspace.git, bundle_path)
    return decode_message(get_response_type(request), response_path.read_bytes())


def get_response_type(request: AttemptRequest) -> type[AttemptResponse]:
    return AgentResponse if isinstance(request, AgentRequest) else CommandResponse


def _get_edited_tree(response: AttemptResponse) -> str | None:
    if isinstance(response, AgentResponse):
        return response.edits.tree if response.edits else None
    return response.rewritten_tree if isinstance(response, CommandResponse) else None
