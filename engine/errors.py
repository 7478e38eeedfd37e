"""The base class of relook's exceptions, and the two kinds that reach the user as a message."""


class RelookError(Exception):
    """An error with a message for the user and a stable `code` for programs.

    `code` is lower-case words joined by hyphens, such as `run-not-found`.
    """

    def __init__(self, message: str, *, code: str) -> None:
        super().__init__(message)
        self.code = code

    def format_message(self) -> str:
        """Return the message followed by the code in brackets, as the CLI prints it."""
        return f"{self} [{self.code}]"


class InvalidRequestError(RelookError):
    """The request cannot be carried out as given. The message names the cause and the fix."""


class InfrastructureError(RelookError):
    """The machine prevents progress, as with a full disk or a failing tool.

    Raised inside a job, it stops the run and leaves the attempt open, so no paid work is lost.
    """
