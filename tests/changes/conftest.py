from tests.dashboard.conftest import admin, serve, tenant  # noqa: F401
from tests.history.conftest import both, stage  # noqa: F401
