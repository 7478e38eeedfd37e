"""Uploads the commits that hosts need, each git object once.

The history that a run's refs reach is shared by all runs of one repository. A run's own
commits, such as a snapshot of uncommitted changes or a fix, are uploaded as deltas from it. Only
objects that these commits reach are sent, so the user's index and stashes never are.
"""

import os
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

from relook.adapters.cluster.messages import (
    ObjectReference,
    decode_message,
    encode_message,
    get_run_prefix,
)
from relook.adapters.cluster.object_store import ObjectStore
from relook.adapters.cluster.placement import CLUSTER_DIRECTORY_NAME
from relook.adapters.filesystem import acquire_file_lock, write_atomically
from relook.adapters.git import bundles
from relook.adapters.git.workspace import Workspace
from relook.engine.values import Value, replace_fields

MAX_HISTORY_BUNDLE_COUNT = 64  # A longer chain is replaced by one bundle, for new hosts' sake.
_CHAIN_FILE_NAME = "bundles.json"
_RUNS_DIRECTORY_NAME = "runs"  # It has a file for each run that uses the history.
_LOCK_FILE_NAME = "mutex"


class BundleChain(Value):
    """Bundles that together have everything that the object ids `tips` reach."""

    prefix: str  # Where the next bundle is stored.
    bundles: tuple[ObjectReference, ...] = ()
    tips: tuple[str, ...] = ()


class CodeUploader:
    """Thread-safe. `history_path` is the driver's directory for one repository and one store.

    `ref_tips` has the object id of each ref that the hosts get.
    """

    def __init__(
        self,
        store: ObjectStore,
        workspace: Workspace,
        run_id: str,
        run_path: Path,
        history_path: Path,
        ref_tips: Sequence[str],
    ) -> None:
        self._store, self._git, self._run_id = store, workspace.git, run_id
        self._chain_path = run_path / CLUSTER_DIRECTORY_NAME / _CHAIN_FILE_NAME
        self._history_path, self._ref_tips = history_path, ref_tips
        self._lock = threading.Lock()
        self._chain: BundleChain | None = None

    def upload_commits(self, commits: Sequence[str]) -> tuple[ObjectReference, ...]:
        """Upload what the store lacks of `commits`, and return the bundles that a host needs."""
        with self._lock:
            chain = self._chain or self._load_run_chain()
            self._chain = self._extend_chain(chain, commits, self._chain_path)
            return self._chain.bundles

    def _load_run_chain(self) -> BundleChain:
        with acquire_file_lock(self._history_path / _LOCK_FILE_NAME):
            write_atomically(self._history_path / _RUNS_DIRECTORY_NAME / self._run_id, b"")
            chain = _read_chain(self._chain_path)
            if chain and self._is_stored(chain):
                return chain
            prefix = f"{get_run_prefix(self._run_id)}/bundles"
            return replace_fields(self._upload_history(), prefix=prefix)

    def _upload_history(self) -> BundleChain:
        path = self._history_path / _CHAIN_FILE_NAME
        chain = _read_chain(path) or BundleChain(prefix=f"history/{os.urandom(8).hex()}")
        if len(chain.bundles) >= MAX_HISTORY_BUNDLE_COUNT or not self._is_stored(chain):
            chain = BundleChain(prefix=chain.prefix)
        return self._extend_chain(chain, self._ref_tips, path)

    def _is_stored(self, chain: BundleChain) -> bool:
        """Return False if a bundle is gone, as after `gc` or through the bucket's expiry rule."""
        keys = {bundle.key for bundle in chain.bundles}
        prefixes = {key.rpartition("/")[0] for key in keys}
        return keys <= {*self._store.list_keys(prefix) for prefix in prefixes}

    def _extend_chain(self, chain: BundleChain, tips: Sequence[str], path: Path) -> BundleChain:
        """Add a bundle with whatever `chain` lacks of `tips`, and store the result at `path`."""
        if not (new_tips := sorted(set(tips).difference(chain.tips))):
            return chain
        path.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as directory:
            bundle_path = Path(directory, "code.bundle")
            if bundles.create_bundle(self._git, bundle_path, new_tips, chain.tips):
                bundle = self._store.upload_file(chain.prefix, bundle_path)
                chain = replace_fields(chain, bundles=(*chain.bundles, bundle))
        chain = replace_fields(chain, tips=(*chain.tips, *new_tips))
        write_atomically(path, encode_message(chain).encode())
        return chain


def delete_run_objects(store: ObjectStore, run_id: str, history_path: Path) -> None:
    """Delete the objects of a run, and the repository's history if no other run uses it."""
    store.delete_objects(store.list_keys(get_run_prefix(run_id)))
    with acquire_file_lock(history_path / _LOCK_FILE_NAME):
        runs_path, chain_path = history_path / _RUNS_DIRECTORY_NAME, history_path / _CHAIN_FILE_NAME
        (runs_path / run_id).unlink(missing_ok=True)
        if (chain := _read_chain(chain_path)) and not any(runs_path.glob("*")):
            store.delete_objects(store.list_keys(chain.prefix))
            chain_path.unlink()


def _read_chain(path: Path) -> BundleChain | None:
    return decode_message(BundleChain, path.read_bytes()) if path.exists() else None
