"""The reasons for which a question gets no answer. Pages and the API turn each into a status."""

from integrations.cluster.errors import QueuesightError


class BadFilterError(QueuesightError):
    """A filter is unknown, or has a wrong value. The status is 400."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field  # the filter beside which a form shows it


class NotFoundError(QueuesightError):
    """The thing does not exist, or the viewer may not see it; they are never told which. The status is 404."""


class NotReadError(QueuesightError):
    """No poll is stored yet, so an empty answer would mislead. The status is 503."""


class OverloadError(QueuesightError):
    """Others' requests take all the room that there is. The status is 503, with Retry-After."""

    status = 503

    def __init__(self, message: str, retry_seconds: int = 5) -> None:
        super().__init__(message)
        self.retry_seconds = retry_seconds


class TooMuchAtOnceError(OverloadError):
    """The caller's own requests take all of their share. The status is 429, with Retry-After."""

    status = 429
