"""Where a cluster's Prometheus is, and what it is told. No message here repeats a value that may be a secret."""

import base64
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from integrations.cluster.errors import QueuesightError

_URL = re.compile(
    r"(?P<scheme>https?://)(?:(?P<login>[^/?#\s]*)@)?(?P<place>([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[\w./~%:-]*)?)",
    re.ASCII,
)
_MATCHER = re.compile(
    r"""\s*(?P<label>[a-zA-Z_][a-zA-Z0-9_]*)\s*(?P<operator>=~|!~|!=|=)\s*
    (?:(?P<quoted>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|(?P<bare>[^,"'{}\s]+))\s*(?:,|\Z)""",
    re.VERBOSE,
)
_HEADER = re.compile(r"\s*([\w-]+)\s*[:=]\s*([ -~]*?)\s*", re.ASCII)
_TOKEN = re.compile(r"[!-~]+")


class PrometheusError(QueuesightError):
    """Prometheus could not be asked, or its reply could not be used."""


@dataclass(frozen=True)
class Secret:
    """A value that is given either as it is or in a file. The file is read at each use, since tokens are rotated."""

    flag: str  # that names the file
    text: str = field(default="", repr=False)
    file: str = ""

    def __bool__(self) -> bool:
        return bool(self.text or self.file)

    def read(self) -> str:
        if not self.file:
            return self.text.strip()
        try:
            return Path(self.file).expanduser().read_text().strip()
        except OSError as error:
            raise PrometheusError(f"The file that {self.flag} names cannot be read: {error.strerror}.") from None
        except UnicodeError:
            raise PrometheusError(f"The file that {self.flag} names is not UTF-8 text.") from None


@dataclass(frozen=True)
class Endpoint:
    url: str  # without a user name or a password, so it may be shown
    matchers: tuple[str, ...]  # of the selector, in PromQL
    token: Secret
    username: str
    password: Secret
    extra_headers: dict[str, str] = field(repr=False)
    secret_headers: Secret
    ca_file: str = ""

    def headers(self) -> dict[str, str]:
        """The credentials and the extra headers, as they are now."""
        headers = self.extra_headers | parse_headers(self.secret_headers.read())
        if self.token:
            token = self.token.read()
            if not _TOKEN.fullmatch(token):
                raise PrometheusError("The token for Prometheus must be one word of printable ASCII.")
            headers["Authorization"] = f"Bearer {token}"
        elif self.username:
            login = f"{self.username}:{self.password.read()}".encode(errors="surrogateescape")
            headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        return headers


def split_login(url: str) -> tuple[str, str, str]:
    """An address without its user name and password, and then those two."""
    parts = _URL.fullmatch(url.strip())
    if parts is None:
        raise PrometheusError("--prometheus-url must look like http://prometheus.monitoring:9090, with no query.")
    username, _, password = (parts["login"] or "").partition(":")
    address = parts["scheme"] + parts["place"].rstrip("/").removesuffix("/api/v1")
    return address, unquote(username), unquote(password)


def parse_selector(text: str) -> tuple[str, ...]:
    """The matchers of a selector such as cluster="east". Anything else could change a query, and is refused."""
    inside = text.strip()
    if inside.startswith("{") and inside.endswith("}"):
        inside = inside[1:-1].strip()
    matchers = []
    position = 0
    while position < len(inside):
        matcher = _MATCHER.match(inside, position)
        if matcher is None or matcher["label"] == "__name__" or not inside.isprintable():
            raise PrometheusError(f'--prometheus-selector must look like cluster="east",env!="test", not {text!r}.')
        value = matcher["quoted"] or json.dumps(matcher["bare"], ensure_ascii=False)
        matchers.append(matcher["label"] + matcher["operator"] + value)
        position = matcher.end()
    return tuple(matchers)


def parse_headers(text: str) -> dict[str, str]:
    """Headers that are written as Name: value, on lines of their own or between commas."""
    headers = {}
    for written in filter(str.strip, re.split(r"\n|,(?=\s*[\w-]+\s*[:=])", text)):
        header = _HEADER.fullmatch(written)
        if header is None:
            raise PrometheusError("--prometheus-headers must look like X-Scope-OrgID: research, in printable ASCII.")
        headers[header[1].title()] = header[2]
    return headers
