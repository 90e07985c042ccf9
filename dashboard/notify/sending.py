"""Hands one message to apprise, and says in our own words why it failed. apprise's words may quote the address."""

import logging
import re
import smtplib
import socket
import ssl
import sys
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING, NamedTuple

import requests

from integrations.cluster.errors import with_causes

if TYPE_CHECKING:  # it loads some 150 plugins, which most processes never need
    import apprise

TIME_LIMIT_SECONDS = 60
# For the markup with which apprise joins a title to a body, such as <b></b><br />.
TITLE_MARKUP_LENGTH = 16

_STATUS_IN_LOG = re.compile(r"\berror=([1-5]\d\d)\b")
_ABOUT_THE_MESSAGE = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)
_TIMED_OUT = "The request timed out."
_EXCEPTIONS: list[tuple[type[BaseException], str]] = [  # the most exact first
    (TimeoutError, _TIMED_OUT),
    (requests.Timeout, _TIMED_OUT),
    (ssl.SSLCertVerificationError, "The connection failed: the service's certificate is not trusted."),
    (ssl.SSLError, "The connection failed: TLS could not be set up."),
    (socket.gaierror, "The connection failed: the host's name was not found."),
    (ConnectionRefusedError, "The connection was refused."),
    (smtplib.SMTPRecipientsRefused, "The mail server refused the recipients."),
    (ConnectionError, "The connection was lost."),
    (OSError, "The connection failed."),
]


class Failure(NamedTuple):
    """Why a message could not be sent."""

    reason: str
    blames_message: bool = False  # so a shorter one, or another, may be accepted


def service_of(url: str) -> str:
    """The name of the service at an address, or nothing if apprise cannot use it."""
    from apprise import Apprise
    from apprise.logger import quiet_logs

    with quiet_logs():
        service = Apprise.instantiate(url)
    return str(service.service_name) if service else ""


class Target:
    """The service at a channel's address."""

    def __init__(self, url: str) -> None:
        import apprise

        logging.getLogger("apprise").propagate = False  # `send` reads its log, which must not reach ours
        self._services = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
        self._is_usable = self._services.add(url)

    def fits(self, title: str, body: str) -> bool:
        """Whether the service takes a message of this length. Many count the title as part of the body."""
        text = f"{title}\n{body}"
        return all(
            _length_for(service, text) + TITLE_MARKUP_LENGTH <= service.body_maxlen for service in self._services
        )

    def send(self, title: str, body: str) -> Failure | None:
        """Sends one message, and returns why it failed, or None if the service took it."""
        import apprise

        if not self._is_usable:
            return Failure("apprise cannot use the address. Enter it again.")
        failures: list[Failure] = []

        def note(entry: "apprise.NotifyLogEntry", _service: object) -> None:
            # A plugin returns only False. It logs the status, or logs while it handles the exception, in a thread
            # of apprise's own, and that is where this is called.
            if failure := _from_exception(sys.exception()) or _from_log(entry.message):
                failures.append(failure)

        result = self._services.notify(
            body,
            title,
            body_format=apprise.NotifyFormat.TEXT,
            timeout=TIME_LIMIT_SECONDS,
            log_callback=note,
            log_level=logging.WARNING,
        )
        if result:
            return None
        if result.status == apprise.AppriseResultStatus.TIMEOUT:
            return Failure(_TIMED_OUT)
        return failures[-1] if failures else Failure("The service did not accept it, and gave no HTTP status.")


def _length_for(service: "apprise.NotifyBase", text: str) -> int:
    """The length of plain text once it is escaped for the service. An emoji counts as two, as it does in UTF-16."""
    from apprise import NotifyFormat
    from apprise.conversion import convert_between

    markup = service.resolve_format(NotifyFormat.TEXT)
    converted = convert_between(NotifyFormat.TEXT, markup, text)  # type: ignore[no-untyped-call]
    escaped = service.dialect_convert(converted, markup)
    return len(escaped.encode("utf-16-le")) // 2


def _from_log(message: str) -> Failure | None:
    """The failure for the HTTP status in a line of apprise's log, if it has one."""
    statuses = _STATUS_IN_LOG.findall(message)
    if not statuses:
        return None
    status = int(statuses[-1])  # the service's own words may come before it
    phrase = ""
    with suppress(ValueError):
        phrase = f" ({HTTPStatus(status).phrase})"
    return Failure(f"The service answered HTTP {status}{phrase}.", blames_message=status in _ABOUT_THE_MESSAGE)


def _from_exception(error: BaseException | None) -> Failure | None:
    if isinstance(error, smtplib.SMTPResponseException):
        return Failure(f"The mail server answered {error.smtp_code}.")
    causes = list(with_causes(error))
    for kind, reason in _EXCEPTIONS:
        if any(isinstance(cause, kind) for cause in causes):
            return Failure(reason)
    return None
