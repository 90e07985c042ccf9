from contextlib import ExitStack

import pytest
from django.utils import timezone

from dashboard.sync.poller import Poller
from integrations.cluster.http import HttpTransport
from integrations.observe import Target
from tests.dashboard.conftest import admin, tenant  # noqa: F401
from tests.fake_api import FakeApi
from tests.multikueue.fleet import Fleet


class Served(Fleet):
    """Each cluster behind an API server of its own."""

    def start(self, stack, folder):
        self.apis = {name: stack.enter_context(FakeApi(builder)) for name, builder in self.builders.items()}
        self._pollers = {
            name: Poller(name, Target(kubeconfig=api.kubeconfig(folder / name)).connect)
            for name, api in self.apis.items()
        }

    def at(self, seconds):
        """What was done so far becomes watch events, and then the clock moves."""
        for api in self.apis.values():
            api.publish()
        self.set_time(seconds)
        return self

    def poll(self, *names):
        stored = []
        for name in names or ("east", "west", "manager"):
            self.apis[name].publish()
            stored.append(self._pollers[name].poll())
        return all(stored)


@pytest.fixture
def serve_fleet(db, settings, monkeypatch, tmp_path):
    settings.SESSION_COOKIE_AGE = 10**9
    settings.CLUSTERS = {name: {**settings.OPTIONS, "multikueue_name": name} for name in ("manager", "east", "west")}
    with ExitStack() as stack:

        def start(*release, **config):
            served = Served(*release, **config)
            monkeypatch.setattr(HttpTransport, "now", lambda _: served.manager.now)
            monkeypatch.setattr(timezone, "now", lambda: served.manager.now)
            served.start(stack, tmp_path)
            return served

        yield start


@pytest.fixture
def fleet(serve_fleet):
    return serve_fleet()
