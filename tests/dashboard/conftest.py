from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from django.test import Client

from dashboard.access.credentials import create_token
from dashboard.demo.cluster import build
from dashboard.models import User
from dashboard.sync.poller import Poller
from integrations.observe import Target
from tests.dashboard.browsing import Browser
from tests.fake_api import FakeApi


@pytest.fixture
def serve(db, tmp_path):
    """Serves a builder's cluster over HTTP and polls it once. `.poll()` publishes the builder's changes first."""
    running = []

    def start(builder, *, poll=True):
        api = FakeApi(builder).__enter__()
        running.append(api)
        connect = Target(kubeconfig=api.kubeconfig(tmp_path / f"kubeconfig-{len(running)}")).connect
        poller = Poller("default", connect)

        def publish_and_poll():
            api.publish()
            api.requests.clear()
            return poller.poll()

        if poll:
            assert publish_and_poll()
        return SimpleNamespace(api=api, builder=builder, connect=connect, poll=publish_and_poll)

    yield start
    for api in running:
        api.__exit__()


@pytest.fixture
def demo(serve):
    return serve(build(datetime.now(UTC)))


@pytest.fixture
def admin(db):
    client = Client()
    client.force_login(User.objects.create_user("ada", password="correct horse", role="admin"))
    return client


@pytest.fixture
def ada(db):
    """An admin who has signed in by the form, in a browser that is held to the CSRF check."""
    User.objects.create_user("ada", password="correct horse", role="admin")
    browser = Browser()
    browser.sign_in()
    return browser


@pytest.fixture
def tenant(db):
    def client_for(*namespaces):
        secret = create_token(None, 1, namespaces=namespaces)
        return Client(headers={"Authorization": f"Bearer {secret}"}, enforce_csrf_checks=True)

    return client_for
