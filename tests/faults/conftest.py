import os
import shutil

import pytest

from tests.faults.rig import POSTGRES, Rig


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    if not ((POSTGRES and shutil.which("redis-server")) or os.environ.get("CI")):
        pytest.skip("needs the programs pg_ctl and redis-server")
    with Rig(tmp_path_factory.mktemp("rig")) as rig:
        yield rig


@pytest.fixture
def rig(installed):
    yield installed
    for api in installed.apis.values():
        api.intercept, api.oldest_version = lambda *_: None, 0
