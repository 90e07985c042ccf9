"""Credentials that are kept valid, and the connections that use them."""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

import urllib3

from integrations.cluster.connecting.credentials import Credentials
from integrations.cluster.connecting.proxies import make_pool
from integrations.cluster.errors import ClusterError

# Neither credentials that come already expired, nor a plugin that hangs, may cost a run of it for each request.
LEAST_USE_SECONDS = 10
FAILURE_KEPT_SECONDS = 60


class Link(NamedTuple):
    credentials: Credentials
    pool: urllib3.PoolManager
    made_at: float  # by the monotonic clock

    @property
    def has_expired(self) -> bool:
        expires_at = self.credentials.expires_at
        is_past = expires_at is not None and expires_at <= datetime.now(UTC)
        return is_past and time.monotonic() - self.made_at >= LEAST_USE_SECONDS


class Session:
    """Loads credentials again when they expire or are rejected. Any number of threads may use it."""

    def __init__(self, load_credentials: Callable[[], Credentials]) -> None:
        self._load_credentials = load_credentials
        self._renewing = threading.Lock()
        self._failure = ""  # of the latest renewal
        self._retry_at = 0.0
        credentials = load_credentials()
        self.latest = Link(
            credentials, make_pool(credentials.server, credentials.tls, credentials.proxy), time.monotonic()
        )

    def link(self) -> Link:
        """What to send the next request with."""
        link = self.latest
        if link.has_expired:
            self.renew(link)
        return self.latest

    def renew(self, spent: Link) -> None:
        """Loads the credentials again, unless another thread has done so since `spent` was used."""
        with self._renewing:
            if spent is not self.latest:
                return
            if time.monotonic() < self._retry_at:
                raise ClusterError(self._failure)
            try:
                self.latest = self._successor(spent)
            except ClusterError as error:
                self._failure = str(error)
                self._retry_at = time.monotonic() + FAILURE_KEPT_SECONDS
                raise

    def _successor(self, spent: Link) -> Link:
        old = spent.credentials
        new = self._load_credentials()
        if new.server != old.server:  # one snapshot must never mix two clusters
            raise ClusterError(
                f"The credentials for {old.server} have run out, and the kubeconfig now points at {new.server}. "
                "Name the cluster with --context, and start again."
            )
        connects_alike = (new.tls, new.proxy) == (old.tls, old.proxy)
        pool = spent.pool if connects_alike else make_pool(new.server, new.tls, new.proxy)
        return Link(new, pool, time.monotonic())
