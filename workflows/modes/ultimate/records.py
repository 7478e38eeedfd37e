"""The base class of the records that a run keeps several of."""

from typing import override

from relook.engine.values import Record


class IdentifiedRecord(Record):
    """A record that a later one with the same `id` supersedes."""

    id: str

    @property
    @override
    def key(self) -> str:
        return self.id
