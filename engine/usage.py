"""The tokens and money that an attempt used."""

from relook.engine.values import Value


class Usage(Value):
    """A field is None if the provider did not report it, which is not the same as zero."""

    input_tokens: int | None = None  # Includes `cached_tokens`.
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)
