"""Settings that are both a flag of `serve` and a QUEUESIGHT_* environment variable."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv6Address
from pathlib import Path
from typing import Any

from integrations.cluster.errors import QueuesightError
from integrations.cluster.transport import Transport
from integrations.kueue.releases import release_named
from integrations.observe import Target
from integrations.yunikorn import releases as yunikorn

HOST = re.compile(r"[\w.:%-]+")
_ADDRESS = re.compile(r"https?://([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[\w./~-]*)?", re.ASCII)


def boolean(text: str) -> bool:
    if text.lower() in ("1", "true", "yes", "on"):
        return True
    if text.lower() in ("0", "false", "no", "off"):
        return False
    raise ValueError("must be true or false")


def between(least: int, most: int) -> Callable[[str], int]:
    """Makes a parser of whole numbers in this range."""

    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise ValueError(f"must be a whole number from {least} to {most}")
        return int(text)

    return parse


def release(text: str) -> str:
    """Returns the text if it names a Kueue release, or raises ValueError."""
    if release_named(text) is None:
        raise ValueError("must be a Kueue release, such as 0.19.2")
    return text


def any_release(text: str) -> str:
    """Returns the text if it names a release of Kueue or YuniKorn, or raises ValueError."""
    if not (release_named(text) or yunikorn.release_named(text)):
        raise ValueError("must be a release, such as 0.19.2 of Kueue or 1.9.0 of YuniKorn")
    return text


def _yunikorn_release(text: str) -> str:
    if yunikorn.release_named(text) is None:
        raise ValueError("must be a YuniKorn release, such as 1.9.0")
    return text


def _host(text: str) -> str:
    """Parses an address or a host's name to listen on."""
    if ":" in text:
        with suppress(ValueError):
            return str(IPv6Address(text))
    elif HOST.fullmatch(text):
        return text
    raise ValueError("must be an address or a host's name, such as 0.0.0.0, with no port")


def _address(text: str) -> str:
    """Returns the text if it is a URL that YuniKorn's API could have, or raises ValueError."""
    if not _ADDRESS.fullmatch(text):
        raise ValueError("must look like http://yunikorn-service.yunikorn:9080, with no user name or query")
    return text


def parsed(variable: str, text: str, parse: Callable[[str], Any], default: Any) -> Any:
    """Parses a variable's text, or returns the default if it is empty. An error names the variable."""
    try:
        return parse(text) if text else default
    except ValueError as error:
        raise QueuesightError(f"{variable} {error}, not {text!r}.") from error


@dataclass(frozen=True)
class Option:
    """A setting that can be given as --NAME or as QUEUESIGHT_NAME."""

    name: str
    help: str
    parse: Callable[[str], Any] = str  # raises a ValueError whose message can follow the option's name
    default: Any = ""
    metavar: str = "NAME"

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    @property
    def variable(self) -> str:
        return f"QUEUESIGHT_{self.name.upper()}"

    def from_environment(self) -> Any:
        return parsed(self.variable, os.environ.get(self.variable, ""), self.parse, self.default)


# What a cluster is read from. At most one may be set.
SOURCES = (
    Option("kubeconfig", "the kubeconfig to use (default: KUBECONFIG, then ~/.kube/config)", metavar="FILE"),
    Option("in_cluster", "use the service account of the pod that this runs in", parse=boolean, default=False),
    Option("recording", "read a recording instead of a cluster", metavar="FILE"),
    Option("demo", "use a made-up GPU cluster", parse=boolean, default=False),
)
KUEUE_VERSION = Option(
    "kueue_version", "Kueue's release, when its image does not say", parse=release, metavar="VERSION"
)
YUNIKORN_VERSION = Option(
    "yunikorn_version", "YuniKorn's release, when it does not say", parse=_yunikorn_release, metavar="VERSION"
)
# What each cluster can have of its own.
CLUSTER = (
    *SOURCES,
    Option("context", "the kubeconfig context to use"),
    KUEUE_VERSION,
    YUNIKORN_VERSION,
    Option("yunikorn_url", "YuniKorn's REST API (default: through the service proxy)", parse=_address, metavar="URL"),
)
# Of `serve` and `usage`, and also each cluster's own. None has a parser, whose errors would repeat a secret.
PROMETHEUS = (
    Option("prometheus_url", "a Prometheus that scrapes the GPUs' exporter, to measure their use", metavar="URL"),
    Option("prometheus_selector", 'this cluster\'s labels there, such as cluster="east"', metavar="LABELS"),
    Option("prometheus_token_file", "a bearer token for it (or set QUEUESIGHT_PROMETHEUS_TOKEN)", metavar="FILE"),
    Option("prometheus_username", "a user name for it, for basic authentication"),
    Option("prometheus_password_file", "that user's password (or set QUEUESIGHT_PROMETHEUS_PASSWORD)", metavar="FILE"),
    Option("prometheus_ca_file", "the authority of its certificate, as PEM", metavar="FILE"),
    Option("prometheus_headers", "extra headers for it, such as 'X-Scope-OrgID: research'", metavar="LIST"),
    Option("prometheus_headers_file", "more of them, one on each line", metavar="FILE"),
)
# These are only variables, since other users of a machine can see a command's flags.
PROMETHEUS_SECRETS = (Option("prometheus_token", "a bearer token"), Option("prometheus_password", "a password"))
DATA_DIR = Option(
    "data_dir", "where the database and the secret key are kept (default: ~/.local/share/queuesight)", metavar="DIR"
)
SERVER = (
    DATA_DIR,
    Option(
        "host", "the address to listen on (default: 127.0.0.1)", parse=_host, default="127.0.0.1", metavar="ADDRESS"
    ),
    Option("port", "the port to listen on (default: 8000)", parse=between(1, 65535), default=8000, metavar="PORT"),
    Option("poll_seconds", "the time between polls (default: 15)", parse=between(1, 3600), default=15, metavar="N"),
    Option("cluster_name", "what to call a lone cluster, and which one a grant means if it names none"),
    Option("clusters", "a YAML list of several clusters to read", metavar="FILE"),
    Option("contexts", "several kubeconfig contexts to read, such as east,west=arn:aws:eks:...", metavar="LIST"),
    Option("no_poller", "serve pages only, leaving polls to Celery", parse=boolean, default=False),
    Option("open", "open the dashboard in a browser", parse=boolean, default=False),
)


def from_environment() -> dict[str, Any]:
    values = {
        option.name: option.from_environment() for option in (*CLUSTER, *PROMETHEUS, *PROMETHEUS_SECRETS, *SERVER)
    }
    sources = [option.variable for option in SOURCES if values[option.name]]
    if len(sources) > 1:
        raise QueuesightError(f"{' and '.join(sources)} each name a cluster. Set only one.")
    return values


def data_dir(values: Mapping[str, Any]) -> Path:
    """Returns the folder of the database and the secret key.

    The demo has one of its own, so that its admin is never a real cluster's.
    """
    if values["data_dir"]:
        return Path(values["data_dir"]).expanduser().absolute()
    base = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share").expanduser() / "queuesight"
    return base / "demo" if values["demo"] else base


def connect(values: Mapping[str, Any], last_context: str = "", *, attended: bool = False) -> Transport:
    """Returns a transport to the cluster, recording or demo that these options name."""
    if values["demo"]:
        from dashboard.demo.cluster import demo_transport

        return demo_transport()
    target = Target(
        kubeconfig=values["kubeconfig"],
        context=values["context"],
        in_cluster=values["in_cluster"],
        recording=values["recording"],
    )
    return target.connect(last_context, attended=attended)
