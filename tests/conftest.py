import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _environment_is_restored():
    """The command line turns its flags into environment variables."""
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)
