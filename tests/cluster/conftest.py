import pytest

from integrations.observe import Target
from tests.clusters import one_team
from tests.fake_api import FakeApi


@pytest.fixture
def server():
    with FakeApi(one_team()) as api:
        yield api


@pytest.fixture
def transport(server, tmp_path):
    return Target(server.kubeconfig(tmp_path / "config")).connect()
