from tests.dashboard.conftest import admin, serve, tenant  # noqa: F401
