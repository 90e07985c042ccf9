"""Which Prometheus a cluster's options name."""

from collections.abc import Mapping, Sequence
from typing import Any

from integrations.usage.endpoint import Endpoint, PrometheusError, Secret, parse_headers, parse_selector, split_login
from integrations.usage.pods import GpuPod
from integrations.usage.queries import Prometheus


def measures_use(values: Mapping[str, Any]) -> bool:
    return bool(values["prometheus_url"] or values["demo"])


def endpoint_of(values: Mapping[str, Any]) -> Endpoint:
    """Checks the options, but reads none of their files: the web process need not have those."""
    url, username, password = split_login(values["prometheus_url"])
    endpoint = Endpoint(
        url=url,
        matchers=parse_selector(values["prometheus_selector"]),
        token=_secret(values, "token"),
        username=values["prometheus_username"] or username,
        password=_secret(values, "password", default=password),
        extra_headers=parse_headers(values["prometheus_headers"]),
        secret_headers=Secret("--prometheus-headers-file", file=values["prometheus_headers_file"]),
        ca_file=values["prometheus_ca_file"],
    )
    if endpoint.token and endpoint.username:
        raise PrometheusError("Prometheus has been given both a token and a user name. Keep one.")
    if endpoint.password and not endpoint.username:
        raise PrometheusError("Prometheus has been given a password. Add --prometheus-username.")
    return endpoint


def _secret(values: Mapping[str, Any], name: str, default: str = "") -> Secret:
    text = values[f"prometheus_{name}"]
    file = values[f"prometheus_{name}_file"]
    if text and file:
        raise PrometheusError(f"Prometheus has been given its {name} twice, once in a file. Keep one.")
    return Secret(f"--prometheus-{name}-file", text or default, file)


def connect(values: Mapping[str, Any], pods: Sequence[GpuPod]) -> Prometheus:
    """The Prometheus that the options name, or else the demo's, which makes up samples for these pods."""
    if not values["prometheus_url"]:
        from dashboard.demo.prometheus import DemoPrometheus

        return DemoPrometheus(pods)
    from integrations.usage.client import HttpPrometheus  # importing urllib3 and ssl takes time

    return HttpPrometheus(endpoint_of(values))
