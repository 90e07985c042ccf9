from tests.dashboard.conftest import admin, serve, tenant  # noqa: F401
from tests.test_commands import run  # noqa: F401
