"""The bucket or directory through which a cluster's files travel."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import LocalStore, from_url

from relook.adapters.cluster.messages import ObjectReference
from relook.adapters.cluster.settings import ClusterSettings
from relook.adapters.filesystem import sync_path
from relook.engine.errors import InfrastructureError, InvalidRequestError

_MAX_ERROR_LENGTH = 300
_URL_PREFIXES = ("s3://", "gs://", "az://")  # obstore also accepts `http://` and `memory://`.


class ObjectStore:
    """Thread-safe. Every method raises `InfrastructureError` if the store fails."""

    def __init__(self, settings: ClusterSettings) -> None:
        self.location = settings.store
        self._store = _open_backend(settings)

    def upload_bytes(self, prefix: str, content: bytes) -> ObjectReference:
        """Store `content` below `prefix`, under its digest."""
        reference = _create_reference(prefix, hashlib.sha256(content).hexdigest(), len(content))
        self.write_object(reference.key, content)
        return reference

    def upload_file(self, prefix: str, path: Path) -> ObjectReference:
        """Stream the file at `path` to an object below `prefix`, named by its digest."""
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        reference = _create_reference(prefix, digest, path.stat().st_size)
        self.write_object(reference.key, path)
        return reference

    def download_file(self, reference: ObjectReference, path: Path) -> None:
        """Stream an object to `path`, which appears only if the content has the expected digest."""
        path.parent.mkdir(parents=True, exist_ok=True)
        partial_path = path.with_name(f"{path.name}.{os.urandom(4).hex()}.partial")
        digest = hashlib.sha256()
        try:
            with partial_path.open("wb") as file, self._translate_errors():
                for chunk in obstore.get(self._store, reference.key):
                    digest.update(chunk)
                    file.write(chunk)
            if digest.hexdigest() != reference.digest:
                raise InfrastructureError(
                    f"{reference.key} in {self.location} does not have the digest"
                    f" {reference.digest}; find what modified it",
                    code="cluster-object-corrupt",
                )
            sync_path(partial_path)
            partial_path.replace(path)
        finally:
            partial_path.unlink(missing_ok=True)

    def write_object(self, key: str, content: bytes | Path) -> None:
        with self._translate_errors():
            obstore.put(self._store, key, content)

    def read_object(self, key: str) -> bytes | None:
        """Return the content of a small object, or None if it does not exist."""
        with self._translate_errors(), suppress(FileNotFoundError):
            return bytes(obstore.get(self._store, key).bytes())
        return None

    def create_object(self, key: str, content: bytes) -> bytes:
        """Write `content` unless `key` exists, and return the content that `key` then has."""
        # Some S3-compatible servers ignore the condition of a write.
        if (existing_content := self.read_object(key)) is not None:
            return existing_content
        with self._translate_errors(), suppress(AlreadyExistsError):
            obstore.put(self._store, key, content, mode="create")
            return content
        return self.read_object(key) or b""

    def list_keys(self, prefix: str) -> list[str]:
        with self._translate_errors():
            return [item["path"] for page in obstore.list(self._store, prefix) for item in page]

    def delete_objects(self, keys: list[str]) -> None:
        for key in keys:
            with self._translate_errors(), suppress(FileNotFoundError):
                obstore.delete(self._store, key)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            raise InfrastructureError(
                f"the object store {self.location} failed: {_summarize_error(error)}",
                code="cluster-store-failed",
            ) from error


def _open_backend(settings: ClusterSettings) -> Any:
    try:
        if settings.store.startswith(_URL_PREFIXES):
            options: dict[str, Any] = {
                key: value
                for key, value in settings.store_options.items()
                if not key.lower().endswith("allow_http")
            }
            allows_http = settings.allows_plaintext_store()
            return from_url(settings.store, client_options={"allow_http": allows_http}, **options)
        path = Path(settings.store).expanduser()
        if not path.is_absolute():
            raise ValueError(
                f"it must be an absolute path, or start with {', '.join(_URL_PREFIXES)}"
            )
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        return LocalStore(path, automatic_cleanup=True)
    except (BaseError, ValueError) as error:
        raise InvalidRequestError(
            f"[cluster] has the invalid store {settings.store}: {_summarize_error(error)}",
            code="invalid-cluster-settings",
        ) from None


def _create_reference(prefix: str, digest: str, size_bytes: int) -> ObjectReference:
    return ObjectReference(key=f"{prefix}/{digest}", digest=digest, size_bytes=size_bytes)


def _summarize_error(error: Exception) -> str:
    """Omit the dump of Rust structures that follows obstore's message."""
    return str(error).partition("\n")[0][:_MAX_ERROR_LENGTH]
