import os

import pytest

from tests.clusters import cluster
from tests.connecting.servers import Keys, SecureApi
from tests.fake_api import FakeApi


@pytest.fixture(autouse=True)
def _no_proxy_is_inherited():
    for name in [name for name in os.environ if name.upper().endswith("_PROXY")]:
        del os.environ[name]


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    return Keys(tmp_path_factory.mktemp("keys"))


@pytest.fixture
def server():
    with FakeApi(cluster()) as api:
        yield api


@pytest.fixture
def secure(keys, tmp_path):
    with SecureApi(keys, tmp_path / "config") as api:
        yield api
