from tests.dashboard.conftest import admin, serve, tenant  # noqa: F401
from tests.history.conftest import stage  # noqa: F401
