"""Faults that a person can act on."""

from collections.abc import Iterator


class QueuesightError(Exception):
    """A fault whose text names the cause and the next step. It is shown without a traceback."""


class ClusterError(QueuesightError):
    """The cluster could not be reached, or its reply could not be used."""


class ApiError(ClusterError):
    """The API server answered with a failure status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def with_causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error, and all that led to it. Each library wraps the errors of the one beneath."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def one_line(text: object, limit: int = 300) -> str:
    """Text from elsewhere, made fit for the middle of a message."""
    line = " ".join(str(text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"
