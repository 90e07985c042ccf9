from tests.history.conftest import admin, both, serve, stage  # noqa: F401
