"""Settings that are only variables. Each can come from a file, as NAME_FILE, and a wrong one is refused by name."""

import re
from urllib.parse import SplitResult, urlsplit

import environ

from dashboard.config import options
from dashboard.config.logs import redacted
from integrations.cluster.errors import QueuesightError

_LABEL_KEY = re.compile(r"([a-zA-Z0-9][-a-zA-Z0-9.]{0,252}/)?[a-zA-Z0-9]([-\w.]{0,61}[a-zA-Z0-9])?", re.ASCII)


def verbatim(name: str) -> str:
    """Returns a variable, or the file that NAME_FILE names, exactly as it is written.

    It does not go through `environ.Env`, which takes a secret that begins with $ for the name of another variable.
    """
    try:
        return str(environ.FileAwareMapping().get(name, ""))
    except OSError as error:
        raise QueuesightError(f"{name}_FILE cannot be read: {error.strerror}.") from error
    except UnicodeError as error:
        raise QueuesightError(f"{name}_FILE is not UTF-8 text.") from error


def text(name: str, default: str = "") -> str:
    """Reads a variable without the white space around it, or returns the default if it is empty."""
    return verbatim(name).strip() or default


def number(name: str, default: int, least: int, most: int) -> int:
    """Reads a variable as a whole number from `least` to `most`."""
    return int(options.parsed(name, text(name), options.between(least, most), default))


def switch(name: str, *, default: bool) -> bool:
    """Reads a variable as on or off."""
    return bool(options.parsed(name, text(name), options.boolean, default))


def label_key(name: str, default: str) -> str:
    """Reads the key of a label. One that no object can have is refused, since it would silently match nothing."""
    key = text(name, default)
    if not _LABEL_KEY.fullmatch(key):
        raise QueuesightError(f"{name} must be the key of a label, such as {default}, not {key!r}.")
    return key


def submitter_key() -> str:
    """The label or annotation that says who submitted a job."""
    return label_key("QUEUESIGHT_SUBMITTER_KEY", "queuesight/submitter")


def web_address(name: str, url: str, example: str) -> SplitResult:
    """Splits an http or https address, and refuses one with a user name, a query or a fragment."""
    refusal = QueuesightError(f"{name} must look like {example}, not {redacted(url)!r}.")
    try:
        parts = urlsplit(url)
        is_reachable = parts.port != 0 and options.HOST.fullmatch(parts.hostname or "")
    except ValueError as error:
        raise refusal from error
    has_extra_parts = "@" in parts.netloc or parts.query or parts.fragment
    if parts.scheme not in ("http", "https") or not is_reachable or has_extra_parts:
        raise refusal
    return parts
